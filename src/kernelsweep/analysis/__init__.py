"""From stored records to tables. Needs no GPU."""

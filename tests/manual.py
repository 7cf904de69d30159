"""The examples in the manual, so that tests run what users read."""

import re

from projects import REPOSITORY


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (REPOSITORY / page).read_text(), re.DOTALL | re.MULTILINE)

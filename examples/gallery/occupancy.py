"""A figure of our own: does a kernel that keeps more warps active take less time?"""

import seaborn as sns

OCCUPANCY = "sm__warps_active.avg.pct_of_peak_sustained_active"


def draw(cells):
    colours = cells.attrs["colours"]["kernel"]
    axes = sns.scatterplot(cells, x=OCCUPANCY, y=cells.time_ns / 1000, hue="kernel", palette=colours, edgecolor="k")
    axes.set(xlabel="Occupancy (%)", ylabel="Time (µs)", xlim=(0, 100))
    return axes

"""The report in headless Chromium: where its links lead, narrow and wide windows, both themes, and the keyboard."""

import re

import pytest
from playwright.sync_api import expect

from drawings import GALLERY, fields

pytestmark = pytest.mark.xdist_group("browser")

# For each element with text of its own: its colour, and the nearest background behind it.
_COLOURS = """() => [...document.querySelectorAll("body *")]
  .filter((e) => e.checkVisibility() && [...e.childNodes].some((n) => n.nodeType === 3 && n.data.trim()))
  .map((e) => {
    let behind = e;
    while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)") behind = behind.parentElement;
    return [getComputedStyle(e).color, getComputedStyle(behind).backgroundColor];
  })"""


def luminance(colour):
    shares = [int(each) / 255 for each in re.findall(r"\d+", colour)[:3]]
    linear = [each / 12.92 if each <= 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in shares]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def gap_above(page, section):
    """The pixels between the bar of links and the section's heading."""
    bar, heading = page.locator("nav").bounding_box(), page.locator(f"{section} > :first-child").bounding_box()
    return heading["y"] - bar["y"] - bar["height"]


def test_links_land_at_their_headings_and_the_page_fills_any_window(open_report):
    page = open_report(GALLERY, figures={"f": {}}, tables={"t": {"over": ["dataset", "k"]}})
    sections = page.locator("nav a").evaluate_all("all => all.map(link => link.hash)")
    assert sections == ["#answer", "#ranking", "#why", "#figures", "#tables", "#cells", "#failures", "#provenance"]
    assert page.locator("#figures img").evaluate("picture => picture.naturalWidth") >= 999
    for width, height in ((600, 800), (1280, 720), (2200, 1300)):
        page.set_viewport_size({"width": width, "height": height})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("#cells .scrolling").bounding_box()["width"] > 0.93 * width
        for section in reversed(sections):
            page.locator(f"nav a[href='{section}']").click()
            assert 0 <= gap_above(page, section) <= 20, (width, section)
    # The lists above these are filled in only after the page has loaded.
    for section in ("#figures", "#failures"):
        (tab := page.context.new_page()).goto(page.url.partition("#")[0] + section)
        tab.wait_for_selector("body[data-ready]")
        assert 0 <= gap_above(tab, section) <= 20


def test_all_text_can_be_read_in_both_themes(open_report, troubled):
    page = open_report(troubled)
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        background = luminance(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert (background < 0.1) == (theme == "dark")
        pairs = {tuple(sorted(map(luminance, pair))) for pair in page.evaluate(_COLOURS)}
        assert min((light + 0.05) / (dark + 0.05) for dark, light in pairs) >= 4.5


def test_the_keyboard_alone_sorts_filters_turns_pages_and_opens_a_cell(open_report):
    page = open_report(GALLERY)

    def use(target, keys="Enter"):
        for _ in range(40):
            page.keyboard.press("Tab")
            if target.evaluate("target => target === document.activeElement"):
                break
        expect(target).to_be_focused()
        assert target.evaluate("target => getComputedStyle(target).outlineStyle") == "solid"
        page.keyboard.press(keys)

    use(page.locator("nav a", has_text="Cells"))
    expect(page.locator("#cells h2")).to_be_focused()
    use(following := page.locator("#cells button", has_text="Next"))
    page.keyboard.press("Enter")
    expect(page.locator("#cells .position")).to_have_text("51 to 60 of 60")
    expect(following).to_be_focused()
    use(page.locator("#cells th button", has_text="kernel"))
    use(page.get_by_label("Filter k", exact=True), "8")
    assert [row[0] for row in fields(page)] == sorted(["coalesced", "cusparse", "strided", "vectorised"] * 3)
    use(page.locator("#cells .open button").first, "Space")
    use(page.locator(".opened a"))
    expect(page.locator("#why summary:focus")).to_contain_text("kernel=coalesced dataset=uniform k=8")
    expect(page.locator("#why .item[open] .explanation")).to_be_in_viewport()

"""WCAG 2.2 AA as a page stands in the browser: by axe-core, and by keyboard."""

import os
from functools import cache
from pathlib import Path

import pytest

LEVELS = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"]

_RUN = """async levels => {
  const found = await axe.run({ runOnly: levels, resultTypes: ["violations"], preload: false });
  return found.violations.flatMap(rule => rule.nodes.map(node => `${rule.id}: ${node.target}`));
}"""
# Marks each control, and notes it when it has the focus in plain sight and with an outline.
_WATCH = """() => {
  const kinds = "a[href], button, input, select, textarea, summary";
  // The arrow keys lead from a group's first radio button to the others.
  const isFirst = each => each === document.querySelector(`[type=radio][name="${each.name}"]`);
  const controls = [...document.querySelectorAll(kinds)]
    .filter(each => each.checkVisibility() && (each.type !== "radio" || isFirst(each)));
  window.unreached = new Set(controls);
  addEventListener("keyup", () => {
    const focused = document.activeElement, box = focused.getClientRects()[0];
    const styles = [getComputedStyle(focused), getComputedStyle(focused, "::after")];
    const outlined = styles.some(s => s.outlineStyle !== "none" && parseFloat(s.outlineWidth) >= 2);
    const above = box && document.elementFromPoint(box.x + 2, box.y + box.height / 2);
    if (outlined && above && !above.closest(".banners")) unreached.delete(focused);
  });
  // A date or time has a stop for each of its parts.
  return controls.length + 6 * document.querySelectorAll("[type^=date]").length;
}"""


@cache
def _axe():
    if not (folder := os.environ.get("SEPSI_TEST_AXE")):
        pytest.skip("SEPSI_TEST_AXE does not name a folder in which npm installed axe-core")
    return (Path(folder) / "node_modules/axe-core/axe.min.js").read_text("utf-8")


def violations(page):
    """Each as `rule: selector`. A page that scrolls sideways counts as one."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(_axe())  # not as a script element, which the page's policy refuses
    too_wide = page.evaluate("document.documentElement.scrollWidth > innerWidth")
    return page.evaluate(_RUN, LEVELS) + ["reflow: html"] * too_wide


def out_of_reach(page):
    """The controls to which Tab does not bring a visible focus, on a page that has just opened."""
    for _ in range(page.evaluate(_WATCH) + 2):
        page.keyboard.press("Tab")
    return page.evaluate("[...unreached].map(each => each.outerHTML)")

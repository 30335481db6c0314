"""The atlas in real JupyterLab."""

from playwright.sync_api import expect


def test_search_predict_and_reveal(run_in_lab):
    output = run_in_lab("import minigrad\nminigrad.course.atlas()").locator(".jp-OutputArea")
    output.get_by_placeholder("Search").fill("same index twice")
    expect(output).to_contain_text("x[[0, 0, 2]]", timeout=60_000)
    expect(output).not_to_contain_text("[2., 0., 1.]")
    output.get_by_placeholder("Your prediction").fill("[2, 0, 1]")
    output.get_by_role("button", name="Reveal").click()
    expect(output).to_contain_text("[2., 0., 1.]", timeout=60_000)
    expect(output).to_contain_text("Right.")

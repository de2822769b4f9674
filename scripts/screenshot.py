"""Makes docs/images/explorer.png, the README's picture: `python -m scripts.screenshot`."""

from tests.browser import lab
from tests.support import NETWORK


def main() -> None:
    with lab.notebook(scale=1.5) as notebook:
        notebook.run("%load_ext explorer", "%%explore\n" + NETWORK)
        explorer = lab.Explorer(notebook.page).checked()
        notebook.set_cell_width(1320)
        explorer.viewer.evaluate("viewer => viewer.style.height = '640px'")  # as by its corner
        explorer.select("fuse_ops")
        explorer.choose("Function", "main")
        explorer.button("Source").click()
        explorer.find('.xp-source-lines [data-line="4"]').click()
        explorer.code.locator(".xp-linked").first.wait_for()
        notebook.page.mouse.move(0, 0)
        explorer.root.screenshot(path=lab.ROOT / "docs" / "images" / "explorer.png")


if __name__ == "__main__":
    main()

"""A widget that is made of others. ipywidgets keeps each one alive until it is closed."""

from collections.abc import Iterator

import ipywidgets as widgets


class Composite(widgets.VBox):
    def close(self) -> None:
        """Close this widget, and every widget that is part of it."""
        if self.comm is None:  # it is closed already, or its constructor raised
            return
        _, *parts = parts_of(self)
        for part in parts:
            if isinstance(part, widgets.Play):
                part.playing = False  # or its timer would tick on in the browser
        super().close()
        for part in parts:
            part.close()


def parts_of(widget: widgets.Widget) -> Iterator[widgets.Widget]:
    """A widget, then its layout, its style and its children, and theirs."""
    yield widget
    owned = (getattr(widget, name, None) for name in ("layout", "style"))
    for part in (*owned, *getattr(widget, "children", ())):
        if isinstance(part, widgets.Widget):
            yield from parts_of(part)

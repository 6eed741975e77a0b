"""Log records on the timeline. Apart from `weft`, because `logging` is slow to import."""

import logging

from ._weft import Category


class Handler(logging.Handler):
    """Records each message as an instant, named after its first line."""

    def __init__(self, level: int | str = logging.NOTSET, category: str = "log") -> None:
        super().__init__(level)
        self._debug = Category(category, "debug")
        self._info = Category(category)
        self._critical = Category(category, "critical")

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:
            category = self._critical
        else:
            category = self._info if record.levelno >= logging.INFO else self._debug
        if not category.enabled():
            return
        try:
            name, _, rest = self.format(record).partition("\n")
            category.instant(
                name,
                level=record.levelname,
                logger=record.name,
                source=f"{record.pathname}:{record.lineno}",
                **({"details": rest} if rest else {}),
            )
        except Exception:
            self.handleError(record)

"""An immutable sequence of passes, with the rules that say which orders make sense."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from explorer import ir
from explorer.errors import PipelineError, did_you_mean
from explorer.limits import deep_recursion
from explorer.passes.base import Pass


class Order(NamedTuple):
    """Every run of `first` must come before every run of each pass in `then`."""

    first: str
    then: tuple[str, ...]
    reason: str


class Entry(NamedTuple):
    """One run of a pass. Its name stays with it when others are dropped or moved."""

    name: str
    step: Pass


@dataclass(frozen=True, repr=False)
class Pipeline:
    """Iterating gives the passes. Each method gives a new pipeline, or raises `PipelineError`.

    A name such as `dce.2` is one run of a pass. To `without` and `only`, `dce` is all its runs and
    `dce.1` the first; to the other methods, `dce` is the first.
    """

    entries: tuple[Entry, ...]
    orders: tuple[Order, ...] = ()
    required: tuple[tuple[str, str], ...] = ()  # each required pass's name, with the reason

    @classmethod
    def of(
        cls,
        passes: Iterable[Pass],
        orders: Sequence[Order] = (),
        required: Sequence[tuple[str, str]] = (),
    ) -> "Pipeline":
        entries: list[Entry] = []
        for step in passes:
            entries.append(_entry(step, entries))
        return cls(tuple(entries), tuple(orders), tuple(required))

    def __post_init__(self) -> None:
        # A pass that replaces a built-in one under its name takes on its duties.
        first: dict[str, int] = {}
        last: dict[str, int] = {}
        for position, entry in enumerate(self.entries):
            first.setdefault(entry.step.name, position)
            last[entry.step.name] = position
        for name, reason in self.required:
            if name not in first:
                raise PipelineError(f"`{name}` is required: {reason}")
        for order in self.orders:
            for later in order.then:
                if last.get(order.first, -1) > first.get(later, len(self.entries)):
                    raise PipelineError(
                        f"`{order.first}` must run before `{later}`: {order.reason}"
                    )

    def __iter__(self) -> Iterator[Pass]:
        return (entry.step for entry in self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __contains__(self, name: object) -> bool:
        return any(name in (entry.name, entry.step.name, entry.step) for entry in self.entries)

    def __getitem__(self, key: str | int) -> Pass:
        return self.entries[key if isinstance(key, int) else self._position(key)].step

    @deep_recursion()
    def __call__(self, module: ir.Module) -> ir.Module:
        for step in self:
            module = step(module)
        return module

    def __repr__(self) -> str:
        width = max(map(len, self.names), default=0) + 1
        rows = (
            f"{e.name + '*' * self.is_required(e.name):<{width}}  {e.step.summary}"
            for e in self.entries
        )
        return "\n".join([*(row.rstrip() for row in rows), "(* required)"])

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The steps' names, which are unique."""
        return tuple(entry.name for entry in self.entries)

    def is_required(self, name: str) -> bool:
        step = self[name]
        return step.required or step.name in dict(self.required)

    def without(self, *names: str) -> "Pipeline":
        dropped = self._select(names)
        for entry in self.entries:
            if (
                entry.name in dropped
                and entry.step.required
                and entry.step.name not in dict(self.required)
            ):
                raise PipelineError(f"`{entry.name}` is required")
        return self._with(entry for entry in self.entries if entry.name not in dropped)

    def only(self, *names: str) -> "Pipeline":
        """Those passes, and the required ones."""
        kept = self._select(names)
        return self._with(e for e in self.entries if e.name in kept or self.is_required(e.name))

    def insert_before(self, name: str, step: Pass) -> "Pipeline":
        return self._insert(self._position(name), _entry(step, self.entries), self.entries)

    def insert_after(self, name: str, step: Pass) -> "Pipeline":
        return self._insert(self._position(name) + 1, _entry(step, self.entries), self.entries)

    def replace(self, name: str, step: Pass) -> "Pipeline":
        """Put `step` in the place of a pass. In a required one's place, it is required."""
        position = self._position(name)
        old = self.entries[position]
        others = [entry for entry in self.entries if entry is not old]
        new = _entry(step, others)
        if step.name == old.step.name:
            new = Entry(old.name, step)
        required = tuple(
            (step.name if n == old.step.name else n, reason) for n, reason in self.required
        )
        return replace(
            self, entries=(*others[:position], new, *others[position:]), required=required
        )

    def move(self, name: str, after: str | None = None, before: str | None = None) -> "Pipeline":
        anchor = before if after is None else after
        if anchor is None or None not in (after, before):
            raise PipelineError(
                f"say where `{name}` should go", hint="give either `after=` or `before=`"
            )
        moved, fixed = self.entries[self._position(name)], self.entries[self._position(anchor)]
        if moved is fixed:
            return self
        others = [entry for entry in self.entries if entry is not moved]
        return self._insert(others.index(fixed) + (before is None), moved, others)

    def _with(self, entries: Iterable[Entry]) -> "Pipeline":
        return replace(self, entries=tuple(entries))

    def _insert(self, position: int, entry: Entry, entries: Sequence[Entry]) -> "Pipeline":
        return self._with([*entries[:position], entry, *entries[position:]])

    def _select(self, names: Iterable[str]) -> set[str]:
        selected: set[str] = set()
        for name in names:
            if isinstance(name, list | tuple | set):
                raise PipelineError("give the names one by one", hint="write `without(*names)`")
            found = {e.name for e in self.entries if name in (e.name, f"{e.name}.1", e.step.name)}
            if not found:
                hint = did_you_mean(str(name), self.names) or f"its passes: {', '.join(self.names)}"
                raise PipelineError(f"the pipeline has no pass `{name}`", hint=hint)
            selected |= found
        return selected

    def _position(self, name: str) -> int:
        selected = self._select([name])
        return self.names.index(
            name if name in selected else next(n for n in self.names if n in selected)
        )


FIXED_STEPS = (
    "parse",
    "emit_bytecode",
    "allocate_registers",
    "emit_llvm",
    "optimize_llvm",
    "emit_assembly",
)


def _entry(step: Pass, others: Sequence[Entry]) -> Entry:
    if not isinstance(step, Pass):
        hint = "decorate it with `@ex.rewrite`, `@ex.function_pass` or `@ex.module_pass`"
        raise PipelineError(f"{getattr(step, '__name__', step)!r} is not a pass", hint=hint)
    taken = {*FIXED_STEPS, *(entry.name for entry in others)}
    name, run = step.name, 1
    while name in taken:
        run += 1
        name = f"{step.name}.{run}"
    return Entry(name, step)

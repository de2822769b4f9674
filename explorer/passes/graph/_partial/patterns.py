"""Matching a value that is partly known. What is left to test is a match on its unknown parts."""

from dataclasses import dataclass, field

from explorer import ir
from explorer.passes.graph._partial.values import Env, Struct, Value, constant_of

Path = tuple[int, ...]  # the fields that lead from the subject to a part of it


@dataclass
class Candidate:
    """A clause that may fit: the variables that it binds now, and the tests left for run time."""

    clause: ir.Clause
    bound: dict[ir.Var, Value] = field(default_factory=dict)
    tests: dict[Path, tuple[Value, ir.Pattern]] = field(default_factory=dict)


def candidates(match: ir.Match, subject: Value) -> list[Candidate]:
    """The clauses that may fit, up to the first that is sure to."""
    found = []
    for clause in match.clauses:
        if _may_fit(clause.pattern, subject, (), candidate := Candidate(clause)):
            found.append(candidate)
            if not candidate.tests:
                break
    return found


def _may_fit(pattern: ir.Pattern, value: Value, path: Path, candidate: Candidate) -> bool:
    if isinstance(pattern, ir.VarPattern):
        candidate.bound[pattern.var] = value
    elif isinstance(pattern, ir.LiteralPattern) and (constant := constant_of(value)) is not None:
        return bool(constant.value == pattern.value.value)
    elif isinstance(pattern, ir.TuplePattern | ir.ConstructorPattern) and isinstance(value, Struct):
        match value.maker, pattern:
            case ir.Call(ir.Constructor(made)), ir.ConstructorPattern(wanted) if made != wanted:
                return False
        parts = enumerate(zip(pattern.fields, value.fields, strict=True))
        return all(_may_fit(inner, part, (*path, at), candidate) for at, (inner, part) in parts)
    elif not isinstance(pattern, ir.WildcardPattern):
        candidate.tests[path] = value, pattern
    return True


def unknown_parts(found: list[Candidate]) -> dict[Path, Value]:
    """The parts of the subject that some clause still has to test, from left to right."""
    parts = {path: value for each in found for path, (value, _) in each.tests.items()}
    return {path: parts[path] for path in sorted(parts)}


def remaining_pattern(candidate: Candidate, paths: list[Path], env: Env) -> ir.Pattern:
    """The clause's pattern for those parts. The new clauses cover all cases, as the old did."""

    def declare(node: ir.Node) -> ir.Node | None:
        return ir.evolve(node, var=env.unknown(node.var)) if type(node) is ir.VarPattern else None

    tests = [candidate.tests.get(path) for path in paths]
    fields = [ir.transform(test[1], declare) if test else ir.WildcardPattern() for test in tests]
    if len(fields) == 1 or not candidate.tests:
        return fields[0]
    return ir.TuplePattern(tuple(fields), spans=candidate.clause.pattern.spans)

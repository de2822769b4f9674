import copy

import numpy as np
import pytest

from explorer.runtime.recursion import unwind
from explorer.runtime.values import FixedList, Record, Ref, Variant, linked_list, show


def nat(n, zero="Zero"):
    value = Variant(zero)
    for _ in range(n):
        value = Variant("Succ", (value,))
    return value


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.float32(0.1), "0.1"),
        (np.array(0.1, np.float32), "0.1"),
        ((np.int64(1),), "(1,)"),
        (Record((np.True_, FixedList([(), ()])), ("b", "a")), "{'b': True, 'a': [(), ()]}"),
        (linked_list([np.int64(1), np.int64(2)]), "[1, 2]"),
        (Variant("Some", (Ref(np.arange(2)),)), "Some(ref([0 1]))"),
    ],
)
def test_values_print_as_python_would(value, text):
    assert show(value) == text


def test_a_ref_that_holds_itself_prints():
    cell = Ref(None)
    cell.value = Variant("Some", (cell,))
    assert show(cell) == "ref(Some(ref(...)))"


def test_variants_compare_by_value():
    assert Variant("A", (np.arange(3), [1])) == Variant("A", [np.arange(3), [1]])
    assert Variant("A", (np.arange(3),)) != Variant("A", (np.arange(4),))
    assert Variant("A") != Variant("B") and Variant("A") != "A"
    assert repr(nat(1)) == "Variant('Succ', (Variant('Zero', ()),))"


def test_deep_data_is_compared_printed_copied_and_freed_without_recursion():
    deep = nat(20_000)
    assert copy.deepcopy(deep) == deep != nat(20_000, "Other")
    assert show(deep).count("Succ") == 20_000
    assert len(show(deep, 50)) == 50


def test_an_exception_travels_up_through_unwound_calls():
    def descend(depth):
        if depth == 0:
            raise ValueError("the bottom")
        return (yield descend(depth - 1))

    def guarded():
        try:
            yield descend(5_000)
        except ValueError as error:
            return str(error)

    assert unwind(guarded()) == "the bottom"
    with pytest.raises(ValueError, match="the bottom"):
        unwind(descend(3))

"""Annotations that are `type` aliases, as numpy's NDArray is from Python 3.12 on."""

import typing
from dataclasses import make_dataclass

import numpy as np
import pytest
import typing_extensions

import armnb
from armnb.editing.forms import fields_of
from armnb.formats.saved.typed import expect

Alias = getattr(typing, "TypeAliasType", typing_extensions.TypeAliasType)
Element = typing.TypeVar("Element")
Table = Alias("Table", np.ndarray[typing.Any, np.dtype[Element]], type_params=(Element,))


@pytest.mark.parametrize("hint", [Table, Table[typing.Any], Alias("Again", Table[np.int8]), Table[typing.Any] | None])
def test_a_saved_value_is_held_to_what_the_alias_stands_for(hint):
    array = np.zeros(2, np.int8)
    assert expect(array, hint, "the table") is array
    with pytest.raises(armnb.FileError, match="the table cannot be 'text'"):
        expect("text", hint, "the table")


def test_a_form_offers_the_choices_behind_an_alias():
    side = Alias("Side", typing.Literal["left", "right"])
    kind = make_dataclass("Sided", [("side", side)], frozen=True)
    assert fields_of(kind)[0].choices == ("left", "right")

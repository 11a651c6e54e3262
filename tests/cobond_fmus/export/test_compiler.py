import ctypes

import pytest

from cobond_fmus import BuildError
from cobond_fmus.export import compiler
from cobond_fmus.export.cache import cached_fmus
from cobond_fmus.export.compiler import cached_library, find_compiler
from cobond_fmus.recipe import Recipe
from support.optional import need


@pytest.mark.parametrize("program", ["false", "true", "no-such-program", "'unclosed"])
def test_cc_set_to_no_compiler_means_none(program, monkeypatch):
    monkeypatch.setenv("CC", program)
    assert find_compiler() is None
    with pytest.raises(BuildError, match="does not compile C"):
        cached_fmus([Recipe("Drum")], "native")


def test_an_empty_path_without_ziglang_means_none(tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(compiler, "find_zig", lambda: None)
    assert find_compiler() is None


def test_a_library_follows_its_headers_and_flags(tmp_path, monkeypatch):
    need(find_compiler(), "there is no C compiler")
    source = tmp_path / "a b é.c"
    source.write_text('#include "value.h"\nint answer(void) { return VALUE; }')

    def answer(value):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}")
        return ctypes.CDLL(str(cached_library("answer", [source]))).answer()

    assert [answer(1), answer(2)] == [1, 2]
    with pytest.raises(BuildError, match="GIVEN"):
        answer("GIVEN")
    monkeypatch.setenv("COBOND_CFLAGS", "-DGIVEN=3")
    assert answer("GIVEN") == 3

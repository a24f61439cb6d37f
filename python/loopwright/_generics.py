"""The type variables. Their defaults, which let `Agent` stand for `Agent[None, str]`, exist only for a type checker."""

import types
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    DepsT = TypeVar("DepsT", default=None)
    Output_co = TypeVar("Output_co", default=str, covariant=True)

    class WithDefaults: ...

else:
    from typing import TypeVar

    DepsT = TypeVar("DepsT")
    Output_co = TypeVar("Output_co", covariant=True)

    class WithDefaults:
        """Has `Agent[Deps]` work without its second argument."""

        __class_getitem__ = classmethod(types.GenericAlias)

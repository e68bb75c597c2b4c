"""Reusable scratch memory that concurrent calls never share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

Workspace = TypeVar("Workspace")


class WorkspacePool(Generic[Workspace]):
    """Lends each call a workspace of its own, and keeps idle ones for later calls.

    Args:
        create_workspace: Called when no workspace is idle. It must pickle if the pool does.
    """

    def __init__(self, create_workspace: Callable[[], Workspace]) -> None:
        self._create_workspace = create_workspace
        self._idle_workspaces: list[Workspace] = []

    @contextmanager
    def acquire(self) -> Iterator[Workspace]:
        """Lend a workspace for the block. After an exception it is discarded."""
        try:
            workspace = self._idle_workspaces.pop()  # atomic, so no lock is needed
        except IndexError:
            workspace = self._create_workspace()
        yield workspace
        self._idle_workspaces.append(workspace)

    def __reduce__(self) -> tuple[type, tuple[Callable[[], Workspace]]]:
        return WorkspacePool, (self._create_workspace,)

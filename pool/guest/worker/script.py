"""Runs Python source as `python3 -u main.py` would, with top-level await and a last value."""

from __future__ import annotations

import _ast
import _signal
import _weakref
import builtins
import errno
import os
import sys

from ..codemode import install as codemode
from ..common import folders, syscalls
from . import figures, last_value, reimport, script_exit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Coroutine
    from types import CodeType, TracebackType
    from typing import Any

_CO_COROUTINE = 0x80
_ANNOTATES_LAZILY = sys.version_info >= (3, 14)
_SourceFileLoader = sys.modules["_frozen_importlib_external"].SourceFileLoader


def _compile(source: str | bytes, path: str, echo: bool) -> CodeType:
    """The syntax tree costs more than the compiling, so it is made only if it must be changed."""

    def compiled(given: Any, flags: int = 0) -> Any:
        flags |= _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        return compile(given, path, "exec", flags, dont_inherit=True)

    text = source if isinstance(source, str) else ""
    refreshes = reimport.is_installed() and "import" in text
    captures = echo and not last_value.ends_in_print(text)
    try:
        tree: Any = compiled(source, _ast.PyCF_ONLY_AST) if refreshes or captures else source
        if refreshes:
            reimport.refresh_before_imports(tree.body)
        if captures:
            last_value.capture(tree)
        code: CodeType = compiled(tree)
    except RecursionError:  # the compiler takes deeper expressions than the ast module does
        code = compiled(source)
    return code


def _compile_with_magics(source: str | bytes, path: str, echo: bool) -> CodeType:
    try:
        return _compile(source, path, echo)
    except SyntaxError:
        signs = "%", "!", "pip", "conda"
        if not (echo and isinstance(source, str) and any(sign in source for sign in signs)):
            raise
    from . import magics

    return _compile(magics.translate(source), path, echo)


def _without_guest_frames(trace: TracebackType | None) -> TracebackType | None:
    kept = None
    entries = []
    while trace:
        entries.append(trace)
        trace = trace.tb_next
    for entry in reversed(entries):
        if not entry.tb_frame.f_code.co_filename.startswith("<guest "):
            entry.tb_next, kept = kept, entry
    return kept


def _show(error: BaseException, path: str) -> None:
    """Prints the traceback from the script's first frame on."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename != path:
        trace = trace.tb_next
    error.__traceback__ = trace

    chain = [error]
    for link in chain:
        link.__traceback__ = _without_guest_frames(link.__traceback__)
        for other in (link.__cause__, link.__context__):
            if other is not None and not any(other is seen for seen in chain):
                chain.append(other)
    try:
        sys.excepthook(type(error), error, error.__traceback__)
    except SystemExit:
        raise
    except BaseException:
        sys.__excepthook__(type(error), error, error.__traceback__)


def _exit_status(request: SystemExit) -> int:
    if request.code is None or isinstance(request.code, int):
        return (request.code or 0) & 0xFF
    try:
        print(request.code, file=sys.stderr)
    except Exception:
        pass
    return 1


class Interpreter:
    """A fresh __main__. It runs one script, or for a context, one after another."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.scripts = 0
        self.name = ""  # of the latest script's file
        self.loop: AbstractEventLoop | None = None
        self.lasting = False
        self.uncaught: type[BaseException] | None = None
        self.out_of_space = False
        self.on_interrupt: Any = _signal.default_int_handler

        loader = _SourceFileLoader("__main__", folder + "/main.py")
        self.marker = _weakref.ref(loader)
        self.module = sys.modules["__main__"] = type(sys)("__main__")
        vars(self.module).update(__loader__=loader, __builtins__=builtins, __cached__=None)
        if not _ANNOTATES_LAZILY:
            self.module.__annotations__ = {}
        self.inherited_modules = len(sys.modules)

    def _store(self, name: str, source: bytes) -> str:
        """Makes it a real file, for tracebacks, inspect, and multiprocessing's children."""
        try:
            syscalls.write(f"{self.folder}/{name}", source)
            return f"{self.folder}/{name}"
        except OSError:  # HOME, which shares its tmpfs, is full
            return f"/proc/{os.getpid()}/fd/{syscalls.memory_file(source)}"

    def run_code(self, source: bytes, argv: list[str] | None = None) -> int:
        """Runs code that came in a call, and shows its last value. Returns the exit status."""
        self.scripts += 1
        self.name = f"main{self.scripts if self.scripts > 1 else ''}.py"
        path = self._store(self.name, source)
        sys.argv = argv or [path]
        return self._run(source.decode("utf-8").removeprefix("\ufeff"), path, echo=True)

    def run_file(self, source: bytes, argv: list[str], path: str | None) -> int:
        """As `python3 FILE ARG...` does. `path` is where the file is, if it is in the sandbox."""
        if path:
            sys.path.insert(0, os.path.dirname(path))
        self.name = os.path.basename(argv[0])
        sys.argv = argv
        return self._run(source, path or self._store(self.name, source), echo=False)

    def _run(self, source: str | bytes, path: str, echo: bool) -> int:
        self.uncaught = None
        self.out_of_space = False
        self.module.__file__ = path
        try:
            try:
                self._execute(source, path, echo)
            except SystemExit:
                raise
            except BaseException as error:
                self.uncaught = type(error)
                self.out_of_space = isinstance(error, OSError) and error.errno == errno.ENOSPC
                _show(error, path)
                if isinstance(error, NameError):
                    codemode.explain(error)
                return 128 + _signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
        except SystemExit as request:
            return _exit_status(request)
        return 0

    def _execute(self, source: str | bytes, path: str, echo: bool) -> None:
        code = _compile_with_magics(source, path, echo)
        namespace = vars(self.module)
        figures.widens_tables = echo
        if _ANNOTATES_LAZILY:  # an earlier script's would hide this one's
            namespace.pop("__annotations__", None)
        _signal.signal(_signal.SIGINT, self.on_interrupt)
        try:
            outcome = eval(code, namespace)
            if code.co_flags & _CO_COROUTINE:
                self._await(outcome, source if isinstance(source, str) else os.fsdecode(source))
            sys.settrace(None)
            last_value.show(namespace)
        finally:
            sys.settrace(None)
            sys.setprofile(None)
            last_value.forget()
            if self.lasting:  # an interrupt that comes too late must not hit the worker
                handler = _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
                self.on_interrupt = handler or _signal.default_int_handler

    def _await(self, coroutine: Coroutine[Any, Any, None], source: str) -> None:
        if not self.lasting and codemode.needs_no_loop(source):
            for _ in coroutine.__await__():
                pass
            return
        import asyncio

        if not self.lasting:
            asyncio.run(coroutine)
            return
        # Queues, locks and clients that a context keeps are tied to the loop that made them.
        if self.loop is None or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(coroutine)
        try:
            self.loop.run_until_complete(task)
        finally:
            if task.cancel():
                self.loop.run_until_complete(asyncio.wait([task]))
            elif not task.cancelled():
                task.exception()  # we show it, so the task need not

    def left_files(self) -> bool:
        try:
            names = os.listdir(self.folder)
        except OSError:
            return False
        return any(name != self.name and not name.startswith("main") for name in names)

    def discard(self) -> None:
        """Ends a dry run, and leaves no trace of it."""
        os.truncate(sys.argv[0], 0)
        del self.module
        script_exit.release(self.inherited_modules, self.marker)

    def close(self) -> bool:
        """Returns whether the standard streams could be flushed."""
        del self.module
        try:
            return script_exit.finish(self.inherited_modules, self.marker)
        except BaseException as error:
            _show(error, "")
            return True


def enter_workspace() -> None:
    try:
        os.chdir(folders.WORKSPACE)
    except PermissionError:
        os.chmod(folders.WORKSPACE, 0o755)
        os.chdir(folders.WORKSPACE)

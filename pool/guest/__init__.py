"""The Python that runs inside a sandbox. It needs Python 3.9 and only the standard library.

boot.py starts first, and runs init. A package imports only from those on later lines:

    init
    worker
    archive, codemode, web
    files
    common

Every import at the top of a module costs memory in each sandbox, and time in each fork. So the
modules use the C halves of library modules (_json, _signal, _struct), and import the rest in the
function that needs it, or only for the type checker.
"""

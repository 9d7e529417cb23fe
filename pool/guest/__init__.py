"""The Python that runs inside a sandbox. It needs Python 3.9 and nothing but its library.

Whatever these modules import at the top is paid for in every sandbox's memory and in every fork.
So they use the C halves of library modules (_json, _signal, _struct), and import the rest where
it is needed, or only for the type checker.
"""

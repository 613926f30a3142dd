"""Finding keys, tokens and passwords in text, so that they are neither committed nor shown.

This guards against accidents. It contacts nobody, and no message of its own ever holds a secret's value.

Start with `search`, which is all that other packages need. A secret is known in one of three ways:

1. It has a provider's format (`providers`).
2. It is assigned to a credential's name, as in `export SERVICE_API_KEY=...` (`assignments`), or
   follows such a name closely (`mentions`).
3. It is the value of such a variable in this process's environment (`environment`).

Each of them yields a `secret`, and they share the tests of names and values in `heuristics`.
`columns` tells when a name such as `key` is only that of a column of ids.
Text that base64 hides is found by `encoded`, and is then searched in the same three ways.
"""

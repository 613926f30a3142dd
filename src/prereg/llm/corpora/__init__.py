"""Reading, sorting and sampling chats, for the `corpus` phase.

What is drawn depends on the seed and the prompts, and not on the order of the files or on the replies.

Read them in the order of the work: `sources` reads chats, `exchanges` trims them, `categories` sorts them by
keyword, `sampling` ranks and draws them, and `mixing` combines sources. `splits` names the resulting parts.
"""

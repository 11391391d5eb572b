"""What happens to one URL once it has a turn.

`worker` makes one attempt and decides the URL's fate. `handling` turns an answer into records and
links, with the user's code that `handlers` holds.
"""

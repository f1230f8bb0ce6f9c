"""A finished model in the packed records of KenLM's trie, and the loops that search them.

N-grams are reversed there. A unigram is an n-gram's last word, and its children are the words that
come before it, sorted by id. They run from its pointer to the next record's.
"""

"""What every topic uses. Nothing here knows of a topic.

`arrays` and `devices` convert arrays, on the host and on a GPU. `checks`, `exceptions` and `text`
refuse bad arguments, and `refusals` tells such errors from internal ones. `threads` maps work over
threads, and `thread_limit` limits their number. `extras` imports optional packages, `progress`
prints a count, `safe_files` writes and locks files, `public` names classes for pickles, and
`build_info` describes the native code.
"""

"""What every topic uses. Nothing here knows of a topic.

`arrays` and `devices` convert arrays, on the host and on a GPU. `checks`, `exceptions` and `text`
refuse bad arguments. `extras` imports optional packages, `threads` maps work over threads, `public`
names classes for pickles, and `build_info` describes the native code.
"""

# Older Cython needs this file to find capi.pxd in `from infobottle cimport capi`.

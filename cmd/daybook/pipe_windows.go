package main

import "golang.org/x/sys/windows"

// errBrokenPipe is what writing to a pipe without a reader gives.
const errBrokenPipe = windows.ERROR_NO_DATA

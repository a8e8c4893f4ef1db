// A generic function and a closure that the standard library calls.
package main

import (
	"runtime"
	"sort"
)

func init() { runtime.LockOSThread() }

//go:noinline
func first[T any](items []T) T { return items[0] }

func main() {
	sizes := []int{1, 2}
	sort.Slice(sizes, func(a, b int) bool { return sizes[a] > sizes[b] })
	println(first(sizes))
}

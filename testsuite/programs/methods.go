// A method that is called through an interface, and so through a wrapper that Go generates.
package main

import (
	"runtime"
	"sort"
)

type price struct{ cents, tax int }

//go:noinline
func (p price) total() int { return double(p.cents) + p.tax }

func double(n int) int { return n * n * 2 }

var item interface{ total() int } = price{3, 1}

func init() { runtime.LockOSThread() }

func main() {
	// This runs sort.partialInsertionSort, which is no ".part" of a C function called sort.
	sort.Sort(sort.IntSlice(make([]int, 100)))
	println(item.total())
}

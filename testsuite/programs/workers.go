// Goroutines of three kinds, which block, are preempted, grow their stacks and recover from faults.
// A function's name begins with its kind, and none calls one of another kind.
package main

import (
	"runtime"
	"sync"
	"time"
)

var (
	lock  sync.Mutex
	total int
	done  sync.WaitGroup
)

//go:noinline
func sharedWait(turns chan int) {
	total += <-turns
}

//go:noinline
func redWork(turns chan int) {
	sharedWait(turns)
	lock.Lock()
	runtime.Gosched()
	lock.Unlock()
}

//go:noinline
func redMain(turns chan int) {
	for i := 0; i < 20; i++ {
		redWork(turns)
	}
	done.Done()
}

//go:noinline
func greenDeep(depth int, turns chan int) int {
	var padding [64]int
	if depth == 0 {
		sharedWait(turns)
		return 0
	}
	padding[depth%64] = greenDeep(depth-1, turns)
	return padding[total%64] + 1
}

//go:noinline
func greenMain(turns chan int) {
	for i := 0; i < 20; i++ {
		greenDeep(2*i, turns)
	}
	done.Done()
}

//go:noinline
func blueFault(nowhere *int) {
	defer func() { recover() }()
	*nowhere = 1
}

//go:noinline
func blueSpin() {
	for i := 0; i < 3000000; i++ {
		total ^= i & 1
	}
}

//go:noinline
func blueMain() {
	for i := 0; i < 3; i++ {
		blueSpin()
		blueFault(nil)
		time.Sleep(time.Millisecond)
	}
	done.Done()
}

func main() {
	turns := make(chan int)
	for i := 0; i < 4; i++ {
		done.Add(3)
		go redMain(turns)
		go greenMain(turns)
		go blueMain()
	}
	for i := 0; i < 4*2*20; i++ {
		turns <- 1
		if i%40 == 0 {
			runtime.GC()
		}
	}
	done.Wait()
}

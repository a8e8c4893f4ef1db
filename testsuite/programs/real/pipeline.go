// Goroutines that talk over channels and a socket, make garbage, and spin until a signal preempts them.
package main

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"sort"
	"strconv"
	"sync/atomic"
	"time"
)

func digest(round int) byte {
	words := make([]string, 5000)
	for i := range words {
		words[i] = strconv.Itoa(i * 7919 % (10007 + round))
	}
	sort.Strings(words)
	return sha256.Sum256([]byte(fmt.Sprint(words)))[0]
}

func echo(text string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	go func() {
		peer, _ := listener.Accept()
		fmt.Fprintln(peer, text)
	}()
	connection, _ := net.Dial("tcp", listener.Addr().String())
	line, _ := bufio.NewReader(connection).ReadString('\n')
	return line
}

func fault(pointer *int) (recovered any) {
	defer func() { recovered = recover() }()
	return *pointer
}

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	results := make(chan byte)
	for round := 0; round < rounds; round++ {
		go func(round int) { results <- digest(round) }(round)
	}
	sum := 0
	for round := 0; round < rounds; round++ {
		sum += int(<-results)
	}

	var stop atomic.Bool
	go func() {
		for !stop.Load() {
		}
	}()
	time.Sleep(time.Millisecond)
	runtime.GC()
	stop.Store(true)

	child, _ := exec.Command("echo", "child").Output()
	fmt.Println(sum, fault(nil), echo("socket"), string(child))
	os.Exit(3)
}

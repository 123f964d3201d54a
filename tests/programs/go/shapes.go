// shapes SHAPE COUNT [MILLISECONDS]: runs one shape with COUNT workers. A healthy shape ends after
// MILLISECONDS.
package main

import (
	"context"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync"
	"time"

	"example.org/group"
)

var count int

func repeat(times int, start func()) {
	for i := 0; i < times; i++ {
		start()
	}
}

// Lets COUNT goroutines go on once all have come.
var gate sync.WaitGroup

func meet() {
	gate.Done()
	gate.Wait()
}

var jobs = make(chan func(), 100)

func work() {
	for job := range jobs {
		job()
	}
}

func submit(job func()) chan bool {
	done := make(chan bool, 1)
	jobs <- func() { job(); done <- true }
	return done
}

func fill(job func()) {
	repeat(count, func() { go work() })
	repeat(count, func() { submit(func() { meet(); job() }) })
}

func nestedJobs() {
	fill(func() {
		<-submit(func() {}) // awaits a job
	})
}

func jobsWithDeadline() {
	fill(func() {
		parent, cancel := context.WithTimeout(context.Background(), 55*time.Second)
		defer cancel()
		child, cancelChild := context.WithCancel(parent)
		defer cancelChild()
		select { // awaits a job or a deadline
		case <-submit(func() {}):
		case <-child.Done():
		}
	})
}

func jobsThatSleep() {
	fill(func() {
		submit(func() {})
		time.Sleep(50 * time.Second) // sleeps
	})
}

func unreadLog() {
	reader, log, _ := os.Pipe()
	repeat(count, func() {
		go func() {
			defer reader.Close()
			log.Write(make([]byte, 1<<20)) // writes to the log
		}()
	})
}

func silentPeer() {
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	fill(func() {
		submit(func() {})
		connection, _ := net.Dial("tcp", listener.Addr().String())
		connection.Read(make([]byte, 1)) // reads a socket
		listener.Close()
	})
}

type crawler struct {
	quit  chan struct{}
	pages chan int
}

func (c *crawler) run() {
	for {
		select {
		case <-c.quit:
			return
		case page := <-c.pages:
			meet()
			c.pages <- page + 1 // sends to its own queue
		}
	}
}

func workersThatSend() {
	c := &crawler{make(chan struct{}), make(chan int)}
	repeat(count, func() { go c.run() })
	repeat(count, func() { c.pages <- 0 })
}

func nestedPermits() {
	g := &group.Group{Slots: make(chan struct{}, count)}
	repeat(count, func() {
		g.Start(func() {
			meet()
			for i := 0; i < count; i++ {
				g.Start(func() {}) // takes a second slot
			}
		})
	})
	g.Running.Wait()
}

func borrow(buffers chan []byte, use func()) {
	buffer := <-buffers // borrows a buffer
	defer func() { buffers <- buffer }()
	use()
}

func nestedTokens() {
	buffers := make(chan []byte, count)
	repeat(count, func() { buffers <- make([]byte, 1) })
	repeat(count, func() { go borrow(buffers, func() { meet(); borrow(buffers, func() {}) }) })
}

type account struct {
	balance int
	lock    sync.Mutex
}

func transfer(from, to *account) {
	from.lock.Lock()
	meet()
	to.lock.Lock() // takes the second lock
	to.balance, from.balance = to.balance+from.balance, 0
	to.lock.Unlock()
	from.lock.Unlock()
}

func lockOrder() {
	accounts := make([]account, count)
	for i := range accounts {
		go transfer(&accounts[i], &accounts[(i+1)%count])
	}
}

var settings sync.RWMutex

//go:noinline
func readSetting() {
	settings.RLock() // reads again
	defer settings.RUnlock()
}

func readTwice() {
	settings.RLock()
	defer settings.RUnlock()
	go settings.Lock()
	for settings.TryRLock() {
		settings.RUnlock()
		time.Sleep(time.Millisecond)
	}
	for i := 0; i < count; i++ {
		readSetting()
	}
}

type registry struct {
	lock   sync.Mutex
	events chan string
	last   string
}

func (r *registry) record() {
	for event := range r.events {
		r.lock.Lock()
		r.last = event
		r.lock.Unlock()
	}
}

func sendUnderLock() {
	r := &registry{events: make(chan string)}
	go r.record()
	r.lock.Lock()
	defer r.lock.Unlock()
	r.events <- "first"
	r.events <- "second" // sends under the lock
}

func waitBeforeReading() {
	var all sync.WaitGroup
	results := make(chan int)
	all.Add(count)
	repeat(count, func() {
		go func() {
			defer all.Done()
			results <- 1 // sends a result
		}()
	})
	all.Wait()
	<-results
}

func jobsAwaitCondition() {
	fill(func() {
		ready, changed := false, sync.NewCond(new(sync.Mutex))
		submit(func() { ready = true; changed.Signal() })
		changed.L.Lock()
		for !ready {
			changed.Wait() // awaits a condition
		}
	})
}

func busyPool() {
	var lock sync.Mutex
	repeat(count, func() { go work() })
	for {
		submit(func() {
			lock.Lock()
			defer lock.Unlock()
			time.Sleep(time.Millisecond)
		})
	}
}

// One worker computes, so the others' jobs will get their turn.
func oneComputes() {
	repeat(count, func() { go work() })
	repeat(count-1, func() { submit(func() { meet(); <-submit(func() {}) }) })
	submit(func() {
		for meet(); ; {
		}
	})
}

// None of these holds up anybody.
func parked() {
	repeat(count, func() { go work() })
	var forgotten sync.Mutex
	forgotten.Lock()
	left, right, numbers := make(chan int), make(chan int), make(chan int)
	go forgotten.Lock()
	go func() { right <- <-left }()
	go func() { left <- <-right }()
	go func() { make(chan int) <- 1 }()
	go func() {
		for {
			numbers <- 1
		}
	}()
	for number := range numbers {
		time.Sleep(time.Duration(number) * time.Hour)
	}
}

func manyGoroutines() {
	repeat(count, func() {
		go func(own chan int) {
			gate.Done()
			<-own
		}(make(chan int))
	})
	gate.Wait()
	count = 4
	gate.Add(count)
	nestedJobs()
	os.Stdout.WriteString("ready\n")
}

func unreadChild() {
	child := exec.Command("head", "-c", "1M", "/dev/zero")
	child.StdoutPipe()
	child.Run() // does not read the pipe
}

var shapes = map[string]func(){
	"nested-jobs": nestedJobs, "deadline": jobsWithDeadline, "sleep": jobsThatSleep,
	"silent-peer": silentPeer, "own-queue": workersThatSend, "permits": nestedPermits,
	"tokens": nestedTokens, "lock-order": lockOrder, "read-twice": readTwice,
	"send-under-lock": sendUnderLock, "wait-group": waitBeforeReading,
	"condition": jobsAwaitCondition, "busy": busyPool, "one-computes": oneComputes,
	"parked": parked, "many": manyGoroutines, "nested-queries": nestedQueries,
	"open-rows": openRows, "busy-database": busyDatabase, "unread-log": unreadLog,
	"unread-child": unreadChild,
}

func main() {
	// As in most programs, this keeps the runtime from noticing a deadlock itself.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt)
	count, _ = strconv.Atoi(os.Args[2])
	gate.Add(count)
	if len(os.Args) > 3 {
		life, _ := time.ParseDuration(os.Args[3] + "ms")
		time.AfterFunc(life, func() { os.Exit(0) })
	}
	shapes[os.Args[1]]()
	<-signals
}

// Package group runs tasks, only so many at a time. It is a module of its own, and so a library.
package group

import "sync"

type Group struct {
	Running sync.WaitGroup
	Slots   chan struct{}
}

func (g *Group) finish() {
	<-g.Slots
	g.Running.Done()
}

func (g *Group) Start(task func()) {
	g.Slots <- struct{}{}
	g.Running.Add(1)
	go func() {
		defer g.finish()
		task()
	}()
}

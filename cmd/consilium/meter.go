package main

import (
	"io"
	"time"
)

const (
	// A meter says nothing of a run that is over this soon. Into a file, it then writes a line now and then.
	meterDelay, meterInterval = time.Second, 10 * time.Second
)

// A meter shows how far a command is through its inputs.
type meter struct {
	*progress
	noun        string
	done, total int
	next        time.Time
}

func newMeter(w io.Writer, noun string, total int) *meter {
	m := &meter{progress: newProgress(w), noun: noun, total: total, next: time.Now().Add(meterInterval)}
	if m.terminal {
		m.next = time.Now().Add(meterDelay)
	}
	return m
}

func (m *meter) count() {
	switch m.done++; {
	case time.Now().Before(m.next):
	case m.terminal:
		m.advance(m.noun, float64(m.done)/float64(m.total))
	default:
		m.line("%d of %d %s", m.done, m.total, m.noun)
		m.next = time.Now().Add(meterInterval)
	}
}

package engine

import (
	"slices"
	"sync"

	"github.com/daybook/daybook/driver"
)

// topics lets followers sleep until there may be news. It promises nothing; the watcher's polling does.
type topics struct {
	mu        sync.Mutex
	listeners map[string][]*func()
}

// Announce wakes those who listen to topic, in other processes too if the Conn can.
func (e *Engine) Announce(topic string) {
	if notifier, ok := e.conn.(driver.Notifier); ok {
		notifier.Notify(topic)
	}
	e.topics.mu.Lock()
	defer e.topics.mu.Unlock()
	for _, wake := range e.topics.listeners[topic] {
		(*wake)()
	}
}

// Listen calls wake whenever topic is announced, until stop is called. A commit pays for wake, which must not block.
func (e *Engine) Listen(topic string, wake func()) (stop func()) {
	stopRemote := func() {}
	if notifier, ok := e.conn.(driver.Notifier); ok {
		stopRemote = notifier.Listen(topic, wake)
	}

	t := &e.topics
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.listeners == nil {
		t.listeners = map[string][]*func(){}
	}
	t.listeners[topic] = append(t.listeners[topic], &wake)
	return func() {
		stopRemote()
		t.mu.Lock()
		defer t.mu.Unlock()
		t.listeners[topic] = slices.DeleteFunc(t.listeners[topic], func(other *func()) bool { return other == &wake })
		if len(t.listeners[topic]) == 0 {
			delete(t.listeners, topic)
		}
	}
}

// Paced reports whether requests come out of a quota, so that none should be sent on speculation.
func (e *Engine) Paced() bool {
	_, paced := e.conn.(driver.Pacer)
	return paced
}

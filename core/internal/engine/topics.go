package engine

import (
	"sync"

	"github.com/daybook/daybook/driver"
)

// topics lets followers sleep until there may be news. It promises nothing; polling does.
type topics struct {
	mu       sync.Mutex
	watchers map[string]map[chan struct{}]bool
}

// Announce wakes those who watch topic, in other processes too if the Conn can.
func (e *Engine) Announce(topic string) {
	if notifier, ok := e.conn.(driver.Notifier); ok {
		notifier.Notify(topic)
	}
	e.topics.mu.Lock()
	defer e.topics.mu.Unlock()
	for news := range e.topics.watchers[topic] {
		signal(news)
	}
}

// Watch returns a channel that is ready whenever topic was announced since it was last read.
func (e *Engine) Watch(topic string) (ready <-chan struct{}, stop func()) {
	news := make(chan struct{}, 1)
	stopListening := func() {}
	if notifier, ok := e.conn.(driver.Notifier); ok {
		stopListening = notifier.Listen(topic, func() { signal(news) })
	}

	t := &e.topics
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.watchers == nil {
		t.watchers = map[string]map[chan struct{}]bool{}
	}
	if t.watchers[topic] == nil {
		t.watchers[topic] = map[chan struct{}]bool{}
	}
	t.watchers[topic][news] = true
	return news, func() {
		stopListening()
		t.mu.Lock()
		defer t.mu.Unlock()
		if delete(t.watchers[topic], news); len(t.watchers[topic]) == 0 {
			delete(t.watchers, topic)
		}
	}
}

func signal(news chan<- struct{}) {
	select {
	case news <- struct{}{}:
	default:
	}
}

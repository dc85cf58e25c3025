package indexeddb

import (
	"context"
	"errors"
	"fmt"
	"syscall/js"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/daybook/daybook/driver"
)

// A page that is being reloaded or closed lets go of its lock a moment later.
const (
	lockAttempts = 20
	lockPause    = 50 * time.Millisecond
)

// exception is a DOMException, or anything else that JavaScript threw.
type exception struct{ name, message string }

func newException(v js.Value) *exception {
	if v.Type() != js.TypeObject {
		return &exception{"Error", js.Global().Call("String", v).String()}
	}
	return &exception{v.Get("name").String(), v.Get("message").String()}
}

func (e *exception) Error() string {
	switch {
	case e.Is(ErrQuotaExceeded):
		return fmt.Sprintf("%v (%s)", ErrQuotaExceeded, e.name)
	case e.message == "":
		return e.name
	}
	return e.name + ": " + e.message
}

func (e *exception) Is(target error) bool {
	return target == ErrQuotaExceeded && e.name == "QuotaExceededError"
}

// try returns what JavaScript throws during calls.
func try(calls func()) (err error) {
	defer func() {
		switch thrown := recover().(type) {
		case nil:
		case js.Error:
			err = newException(thrown.Value)
		default:
			panic(thrown)
		}
	}()
	calls()
	return nil
}

// once returns a function for JavaScript to call one time, and where its argument then arrives.
func once() (js.Func, <-chan js.Value) {
	argument := make(chan js.Value, 1)
	var f js.Func
	f = js.FuncOf(func(_ js.Value, args []js.Value) any {
		f.Release()
		argument <- args[0]
		return nil
	})
	return f, argument
}

// firstEvent returns where the target's next event arrives, of two types that exclude each other.
func firstEvent(target js.Value, success, failure string) <-chan js.Value {
	handler, event := once()
	target.Set("on"+success, handler)
	target.Set("on"+failure, handler)
	return event
}

// await returns the result of a request that cannot be cancelled. If ctx ends
// first, abandon gets the result whenever it comes.
func await(ctx context.Context, request js.Value, abandon func(js.Value)) (js.Value, error) {
	done := firstEvent(request, "success", "error")
	select {
	case event := <-done:
		if event.Get("type").String() == "error" {
			return js.Value{}, newException(request.Get("error"))
		}
		return request.Get("result"), nil
	case <-ctx.Done():
		go func() {
			if (<-done).Get("type").String() == "success" {
				abandon(request.Get("result"))
			}
		}()
		return js.Value{}, ctx.Err()
	}
}

// lock takes the origin's Web Lock for a database. The browser frees it when the page ends.
func lock(ctx context.Context, name string) (unlock func(), err error) {
	navigator := js.Global().Get("navigator")
	if !js.Global().Get("indexedDB").Truthy() || !navigator.Truthy() || !navigator.Get("locks").Truthy() {
		return nil, driver.Mark(errors.New("IndexedDB and Web Locks are needed: a browser, and a page served over HTTPS or from localhost"), errors.ErrUnsupported)
	}
	return backoff.Retry(ctx, func() (func(), error) {
		unlock, err := tryLock(navigator.Get("locks"), "daybook:"+name)
		if err != nil && !errors.Is(err, ErrInUse) {
			return nil, backoff.Permanent(err)
		}
		return unlock, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(lockPause)), backoff.WithMaxTries(lockAttempts))
}

func tryLock(locks js.Value, name string) (unlock func(), err error) {
	// The lock is held until the promise that its callback returns is resolved.
	executor, resolver := once()
	held := js.Global().Get("Promise").New(executor)
	resolve := <-resolver

	granted := make(chan struct{})
	callback := js.FuncOf(func(_ js.Value, args []js.Value) any {
		if args[0].IsNull() {
			return nil
		}
		close(granted)
		return held
	})
	defer callback.Release()

	onEnd, ended := once()
	locks.Call("request", name, map[string]any{"ifAvailable": true}, callback).Call("then", onEnd, onEnd)
	select {
	case <-granted:
		return func() {
			resolve.Invoke()
			<-ended
		}, nil
	case refusal := <-ended:
		if refusal.Truthy() {
			return nil, newException(refusal)
		}
		return nil, ErrInUse
	}
}

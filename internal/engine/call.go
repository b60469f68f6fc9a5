package engine

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/weir/weir/retry"
)

// Under the default policy a job that fails by itself is given up soon, while an outage of the service
// behind it is sat out.
const (
	defaultAttempts = 6
	defaultOutage   = 10 * time.Minute
)

// persist repeats an attempt at the user's code under the sink's policy.
func (e *Engine) persist(ctx context.Context, who string, attempt func(context.Context) error) error {
	defer e.setBusy(false)
	policy := e.Retry
	if policy.Retryable == nil {
		faults, bounded := 0, policy.Attempts != 0 || policy.Within != 0
		policy.Retryable = func(err error) bool {
			if !bounded && !retry.Transient(err) {
				faults++
			}
			return faults < defaultAttempts
		}
		if !bounded {
			policy.Within = defaultOutage
		}
	}
	policy.OnRetry = func(a retry.Attempt) {
		e.Log.WithError(a.Err).WithField("attempt", a.Number).Warnf("%s failed: trying again in %s", who, a.Wait.Round(time.Millisecond))
		if e.Retry.OnRetry != nil {
			e.Retry.OnRetry(a)
		}
	}
	return policy.Do(ctx, attempt)
}

// call runs the user's code with a deadline, and turns its panic into an error. A call that ran into
// the deadline still counts as stuck.
func (e *Engine) call(ctx context.Context, fn func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	e.setBusy(true)
	defer func() {
		e.setBusy(ctx.Err() != nil)
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
			e.Log.WithField("stack", string(debug.Stack())).Error(err)
		}
	}()
	return fn(ctx)
}

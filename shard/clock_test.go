package shard

import (
	"testing"
	"time"
)

func TestClockErrsEarlyAndFollowsSteps(t *testing.T) {
	const trip = 20 * time.Millisecond
	var c clock
	local := time.Unix(1000, 0)
	for _, offset := range []time.Duration{time.Hour + 700*time.Millisecond, -time.Hour, 48 * time.Hour} {
		for calls := 1; calls <= 100; calls++ {
			local = local.Add(213 * time.Millisecond)
			c.observe(local.Add(offset-trip/2).Truncate(time.Second), local.Add(-trip), local)
			behind := local.Add(offset).Sub(c.at(local))
			if behind < 0 || behind > time.Second+trip || calls == 100 && behind > 2*trip {
				t.Fatalf("offset %s: %s behind after %d calls", offset, behind, calls)
			}
		}
	}
	before := c.at(local)
	c.observe(time.Unix(0, 0), time.Unix(0, 0), local)
	if !c.at(local).Equal(before) {
		t.Errorf("a late answer set the clock to %s", c.at(local))
	}
}

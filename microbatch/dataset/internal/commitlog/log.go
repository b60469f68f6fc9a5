package commitlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/microbatch/dataset/internal/storage"
	"github.com/weir/weir/retry"
	"github.com/weir/weir/shard"
)

// Log is one writer's handle on a commit log. It starts no goroutine that outlives a call, and its
// methods may be called at once.
type Log struct {
	Reader

	reading turn // guards lastRead and lastErr
	reads   atomic.Int64
	// lastRead is the number of the last read to end, and lastErr how it ended.
	lastRead int64
	lastErr  error

	publishing   turn
	owesSnapshot atomic.Bool

	mu    sync.Mutex
	image *Image
	// published holds, for each shard, an entry of its own that is known to be published.
	published map[string]int64
	commits   int // since swept
	swept     time.Time
}

// turn is a mutex whose wait can be cancelled.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t turn) give() { <-t }

// Open reads the log, and writes nothing until accept has approved of what it holds. Then it proves
// that the storage can decide between writers, and finishes what crashed ones left.
func Open(ctx context.Context, r Reader, accept func(*Image) error) (*Log, error) {
	found, err := r.load(ctx)
	if err == nil && found.head.Slot == 0 {
		found, err = r.unlessOrphaned(ctx, found)
	}
	if err == nil {
		err = accept(found.head)
	}
	if err == nil {
		err = probe(ctx, r.Store)
	}
	if err != nil {
		return nil, err
	}
	l := &Log{Reader: r, reading: make(turn, 1), publishing: make(turn, 1), image: found.head, published: map[string]int64{}}
	if err := l.Publish(ctx, found.head, found.head.ShardIDs()); err != nil {
		return nil, err
	}
	l.warn(ctx, l.deleteSnapshots(ctx, found.damaged), "could not delete a damaged snapshot")
	l.owesSnapshot.Store(found.head.Slot > 0 && (len(found.damaged) > 0 || found.overdue))
	l.save(ctx, found.head)
	l.sweep(ctx, found.head)
	return l, nil
}

// unlessOrphaned refuses an empty log beside published files, whose records a new log would take again.
func (r Reader) unlessOrphaned(ctx context.Context, found loaded) (loaded, error) {
	names, err := r.Store.Sample(ctx, isDataFolder)
	i := slices.IndexFunc(names, publishedName.MatchString)
	if err != nil || i < 0 {
		return found, err
	}
	// Another writer may have started the dataset just now.
	if found, err = r.load(ctx); err == nil && found.head.Slot == 0 {
		err = retry.Permanent(fmt.Errorf("%s holds files that weir wrote, such as %s, but no commit log, so their records would land twice: restore %s, or move the files out, or use a new folder",
			r.Store.Locate(""), names[i], OwnFolder))
	}
	return found, err
}

// probe creates one file until it is told that it exists. The file stays, so later it takes one call.
func probe(ctx context.Context, store storage.Backend) error {
	for range 2 {
		err := store.Create(ctx, probeName, []byte("weir tests conditional writes on this file.\n"))
		if errors.Is(err, storage.ErrExists) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return retry.Permanent(fmt.Errorf("the store of %s ignores If-None-Match, so two writers could both win a commit: use S3, or a store with conditional writes", store.Locate("")))
}

// Image returns the newest image that this handle has seen, which may be stale.
func (l *Log) Image() *Image {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.image
}

func (l *Log) install(m *Image) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if m.Slot > l.image.Slot {
		l.image = m
	}
}

// Head returns an image with every entry that existed when it was called.
func (l *Log) Head(ctx context.Context) (*Image, error) { return l.head(ctx, 1) }

// head shares a read between callers, but only one that began after they called.
func (l *Log) head(ctx context.Context, width int) (*Image, error) {
	begun := l.reads.Load()
	if err := l.reading.take(ctx); err != nil {
		return nil, err
	}
	defer l.reading.give()
	if l.lastRead <= begun {
		n := l.reads.Add(1)
		m, err := l.replay(ctx, l.Image(), width)
		if err == nil {
			l.install(m)
		} else if ctx.Err() != nil {
			return nil, err // says nothing about the others' calls
		}
		l.lastRead, l.lastErr = n, err
	}
	if l.lastErr != nil {
		return nil, l.lastErr
	}
	return l.Image(), nil
}

// Append commits the entry that decide makes of the image at the head, and returns the image after it.
// Each time that it loses the slot it asks again. A nil entry means that nothing is left to do, which
// is also how decide sees an earlier try that succeeded behind an error.
func (l *Log) Append(ctx context.Context, decide func(*Image) (*Entry, error)) (*Image, error) {
	m, err := l.append(ctx, &Commit{Entry: Entry{ID: NewID()}}, decide)
	if err == nil {
		l.save(ctx, m)
	}
	return m, err
}

// append only ever writes to the slot after the head. So it leaves a slot only when it has read what
// that holds, and a put that lands late can land only where the next try would have gone.
func (l *Log) append(ctx context.Context, c *Commit, decide func(*Image) (*Entry, error)) (*Image, error) {
	seen := l.Image()
	m, err := l.head(ctx, 1)
	if err == nil && m == seen {
		err = l.confirm(ctx, m)
	}
	for err == nil {
		var e *Entry
		if e, err = decide(m); e == nil || err != nil {
			return m, err
		}
		if err := l.Publish(ctx, m, superseded(m, e)); err != nil {
			return nil, err
		}
		e.Version, e.Slot, e.ID, e.Parent, e.Time = version, m.Slot+1, c.ID, m.ID, time.Now().UTC()
		data, frameErr := frame(e)
		if frameErr != nil {
			return nil, frameErr
		}
		e.size = int64(len(data))
		next, applyErr := m.Apply(e)
		if applyErr != nil {
			return nil, retry.Permanent(fmt.Errorf("refusing to write an entry that would not replay: %w", applyErr))
		}

		c.sent = e.Slot
		sendErr := l.Store.Create(ctx, SlotName(LogFolder, e.Slot), data)
		if sendErr == nil {
			l.install(next)
			if next.due == e.Slot {
				l.owesSnapshot.Store(true)
			}
			return next, nil
		}
		// An error is no proof that the write failed, and an empty slot none that it never will land.
		m, err = l.head(ctx, 2)
		if lost := errors.Is(sendErr, storage.ErrExists); err == nil && m.Slot < e.Slot || err != nil && !lost {
			return nil, fmt.Errorf("writing entry %d: %w", e.Slot, sendErr)
		}
		if err == nil && m.ID == c.ID && m.due == e.Slot {
			l.owesSnapshot.Store(true)
		}
	}
	return nil, err
}

// superseded returns the shards whose last entry will no longer be that after e.
func superseded(m *Image, e *Entry) []string {
	if e.Origin != nil {
		return m.ShardIDs()
	}
	shards := make([]string, len(e.Ranges))
	for i, r := range e.Ranges {
		shards[i] = r.Shard
	}
	return shards
}

// Bind stores origin if the log has none, or holds the stream named by replace. It returns the one held.
func (l *Log) Bind(ctx context.Context, origin shard.Origin, replace shard.Identity) (shard.Origin, error) {
	m, err := l.Append(ctx, func(m *Image) (*Entry, error) {
		if m.Origin != nil && (!m.Origin.Identity().Equal(replace) || replace.Equal(origin.Stream)) {
			return nil, nil
		}
		if slices.ContainsFunc(m.Former, func(s Stream) bool { return s.Identity().Equal(origin.Stream) }) {
			return nil, retry.Permanent(fmt.Errorf("the dataset %s already holds rows of %s from an earlier binding, and would get them twice: use a new folder", l.Store.Locate(""), origin.Stream))
		}
		return &Entry{Origin: &Origin{
			Stream: Stream{ARN: origin.Stream.ARN, Created: origin.Stream.Created.UTC()},
			Time:   origin.Time.UTC(), NewestShard: origin.NewestShard, Resolved: origin.Resolved.UTC(),
		}}, nil
	})
	if err != nil {
		return shard.Origin{}, err
	}
	return m.Origin.Value(), nil
}

// warn logs the failure of a chore, unless the caller has only run out of time.
func (l *Log) warn(ctx context.Context, err error, message string) {
	if err != nil && ctx.Err() == nil {
		l.Logger.WithError(err).Warn(message)
	}
}

package commitlog

import (
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/weir/weir/microbatch"
	"github.com/weir/weir/microbatch/dataset/internal/storage"
	"github.com/weir/weir/retry"
	"github.com/weir/weir/shard"
)

// Commit is one batch on its way into the log. It keeps what a retry needs, and is used by one
// goroutine at a time.
type Commit struct {
	Entry
	stream   shard.Identity
	contents []storage.Content
	staged   []bool
	sent     int64 // the last slot that an entry was sent to
	settled  bool
}

// Upload is a file to commit.
type Upload struct {
	Dir, Ext string
	Rows     int64
	Content  storage.Content
}

// NewCommit starts a commit of ranges, which must not be empty.
func NewCommit(stream shard.Identity, ranges []shard.Range) (*Commit, error) {
	c := &Commit{Entry: Entry{ID: NewID(), Ranges: make([]Range, len(ranges))}, stream: stream}
	for i, r := range ranges {
		r.ReadThrough = r.ReadThrough.UTC()
		c.Ranges[i] = Range(r)
	}
	return c, refused(c.validate())
}

func refused(err error) error {
	if err == nil {
		return nil
	}
	return retry.Permanent(fmt.Errorf("the batch cannot be committed: %w", err))
}

// Attach names the commit's files. m is an image that Check has accepted. The contents must stay
// valid until the commit is settled or abandoned.
func (c *Commit) Attach(m *Image, uploads []Upload) error {
	if len(uploads) == 0 {
		return nil
	}
	c.Staged = tag{id: c.ID, binding: m.binding(), from: c.Ranges[0].From, shard: c.Ranges[0].Shard}.String()
	c.staged = make([]bool, len(uploads))
	for i, u := range uploads {
		c.contents = append(c.contents, u.Content)
		c.Files = append(c.Files, File{
			Path: path.Join(u.Dir, fmt.Sprintf("%s-%04d%s", c.ID, i, u.Ext)), DeadLetters: u.Dir == DeadLetterFolder,
			Rows: u.Rows, Size: u.Content.Size(), CRC32C: Checksum(u.Content.CRC32C()),
		})
	}
	return refused(c.validate())
}

// Settled reports whether the commit is over: published, or refused and cleaned up.
func (c *Commit) Settled() bool { return c.settled }

// Overtaken reports whether m shows a shard past the commit's start, so that no further entry of it
// will be sent.
func (c *Commit) Overtaken(m *Image) bool {
	for _, r := range c.Ranges {
		if m.Shard(r.Shard).Position.Compare(r.From) > 0 {
			return true
		}
	}
	return false
}

// Check says why c cannot follow m, if it cannot.
func (l *Log) Check(m *Image, c *Commit) error {
	switch {
	case m.Origin == nil:
		return retry.Permanent(fmt.Errorf("the dataset %s is bound to no stream: call Bind before Commit", l.Store.Locate("")))
	case !m.Origin.Identity().Equal(c.stream):
		return retry.Permanent(&shard.MismatchError{State: "the dataset " + l.Store.Locate(""), Stored: m.Origin.Identity(), Current: c.stream})
	}
	if shards := m.conflicts(c.Ranges); shards != nil {
		return &microbatch.ConflictError{Shards: shards}
	}
	return nil
}

// Commit stages, commits and publishes c. amend may add a schema to the entry that is to follow an
// image, or refuse it. After an error, unless c is Settled, the outcome is unknown and Commit may be
// called again.
func (l *Log) Commit(ctx context.Context, c *Commit, amend func(*Image, *Entry) error) error {
	if err := l.stage(ctx, c); err != nil {
		return err
	}
	var refusal error
	m, err := l.append(ctx, c, func(m *Image) (*Entry, error) {
		e := c.Entry
		if refusal = l.Check(m, c); refusal == nil {
			refusal = amend(m, &e)
		}
		return &e, refusal
	})
	if refusal != nil {
		// The commit may be in its own way: only the slot can tell.
		won, err := l.won(ctx, m, c)
		if err != nil {
			return err
		}
		if !won {
			l.unstage(ctx, c)
			return refusal
		}
	} else if err != nil {
		return err
	}
	if err := l.publish(ctx, &c.Entry, c.sent); err != nil {
		return err
	}
	c.settled = true
	l.save(ctx, m)
	if l.sweepDue() {
		l.sweep(ctx, m)
	}
	return nil
}

// won reports whether c's entry is in the log. It fails unless m has reached the slot that it was sent to.
func (l *Log) won(ctx context.Context, m *Image, c *Commit) (bool, error) {
	switch {
	case c.sent == 0:
		return false, nil
	case c.sent > m.Slot:
		return false, fmt.Errorf("entry %d was sent and may still land", c.sent)
	case c.sent == m.Slot:
		return m.ID == c.ID, nil
	}
	e, err := l.Known(ctx, c.sent)
	return err == nil && e.ID == c.ID, err
}

// stage writes the files that are not there. It looks for those of an earlier try, since clearing out
// the staging folder is a likely answer to a full disk.
func (l *Log) stage(ctx context.Context, c *Commit) error {
	if c.sent != 0 {
		// Once the entry has landed, a file that is gone has been published.
		if m, err := l.Head(ctx); err != nil || l.Check(m, c) != nil {
			return err
		}
	}
	return storage.Each(ctx, len(c.Files), storage.Width, func(i int) error {
		if c.staged[i] {
			if _, err := l.Store.Size(ctx, c.StagedName(i)); !errors.Is(err, storage.ErrNotFound) {
				return err
			}
		}
		err := l.Store.Put(ctx, c.StagedName(i), c.contents[i])
		c.staged[i] = err == nil
		return err
	})
}

// Abandon gives c up. Its staged files are deleted only if its entry is known never to land; otherwise
// they wait for whoever publishes or sweeps them.
func (l *Log) Abandon(ctx context.Context, c *Commit) {
	if won, err := l.won(ctx, l.Image(), c); !won && err == nil {
		l.unstage(ctx, c)
	}
}

func (l *Log) unstage(ctx context.Context, c *Commit) {
	c.settled = true
	l.warn(ctx, storage.Each(ctx, len(c.Files), storage.Width, func(i int) error {
		return l.Store.Delete(ctx, c.StagedName(i))
	}), "could not delete staged files; a later sweep will")
}

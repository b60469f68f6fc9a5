package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const (
	tempFolder = "_weir/tmp"
	tempAge    = time.Hour
)

// Disk is a Backend in a folder. A system call cannot be interrupted, so a context is heeded only
// between calls.
type Disk struct {
	root string
	// sync is (*os.File).Sync, unless a test watches it.
	sync func(*os.File) error
	// settled holds weir's own folders once their names are known to be durable.
	settled sync.Map
}

// NewDisk does no I/O. Folders are made when a file first needs them.
func NewDisk(root string) *Disk {
	if abs, err := filepath.Abs(root); err == nil {
		root = abs
	}
	return &Disk{root: root, sync: (*os.File).Sync}
}

// Locate implements Backend.
func (d *Disk) Locate(name string) string { return filepath.Join(d.root, filepath.FromSlash(name)) }

// Put implements Backend.
func (d *Disk) Put(ctx context.Context, name string, content Content) error {
	return d.call(ctx, func() error {
		if err := d.write(name, content); err != nil {
			return err
		}
		return d.syncOwn(path.Dir(name))
	})
}

// Create implements Backend. It links a finished temporary file, so the name never shows a part.
func (d *Disk) Create(ctx context.Context, name string, data []byte) error {
	return d.call(ctx, func() error {
		temp := tempFolder + "/" + rand.Text()
		if err := d.write(temp, Bytes(data)); err != nil {
			return err
		}
		err := d.inFolder(name, func() error { return os.Link(d.Locate(temp), d.Locate(name)) })
		_ = os.Remove(d.Locate(temp)) // or else Tidy will
		switch {
		case errors.Is(err, fs.ErrExist):
			return ErrExists
		case errors.Is(err, syscall.EPERM), errors.Is(err, errors.ErrUnsupported):
			return fmt.Errorf("%s allows no hard links, which commits rest on (%w): use another file system, or S3", d.root, err)
		case err != nil:
			return err
		}
		return d.syncOwn(path.Dir(name))
	})
}

// Move implements Backend.
func (d *Disk) Move(ctx context.Context, from, to string) error {
	return d.call(ctx, func() error {
		gone := false
		err := d.inFolder(to, func() error {
			err := os.Rename(d.Locate(from), d.Locate(to))
			if errors.Is(err, fs.ErrNotExist) {
				// The same error stands for a missing file and for a missing folder to put it in.
				_, statErr := os.Lstat(d.Locate(from))
				if gone = errors.Is(statErr, fs.ErrNotExist); gone {
					return nil
				}
			}
			return err
		})
		if err == nil {
			err = d.syncUp(path.Dir(to))
		}
		if err == nil && gone {
			return ErrNotFound
		}
		return err
	})
}

// Delete implements Backend.
func (d *Disk) Delete(ctx context.Context, name string) error {
	return d.call(ctx, func() error { return unlessAbsent(os.Remove(d.Locate(name))) })
}

// Read implements Backend.
func (d *Disk) Read(ctx context.Context, name string) (data []byte, err error) {
	err = d.call(ctx, func() error {
		data, err = os.ReadFile(d.Locate(name))
		return notFound(err)
	})
	return data, err
}

// ReadAt implements Backend.
func (d *Disk) ReadAt(ctx context.Context, name string, p []byte, offset int64) error {
	return d.call(ctx, func() error {
		f, err := os.Open(d.Locate(name))
		if err != nil {
			return notFound(err)
		}
		_, err = f.ReadAt(p, offset)
		return errors.Join(err, f.Close())
	})
}

// Size implements Backend.
func (d *Disk) Size(ctx context.Context, name string) (size int64, err error) {
	err = d.call(ctx, func() error {
		info, err := os.Stat(d.Locate(name))
		if err == nil {
			size = info.Size()
		}
		return notFound(err)
	})
	return size, err
}

// List implements Backend.
func (d *Disk) List(ctx context.Context, folder string) ([]string, error) {
	var names []string
	for queue := []string{folder}; len(queue) > 0; queue = queue[1:] {
		var entries []fs.DirEntry
		if err := d.call(ctx, func() (err error) {
			entries, err = os.ReadDir(d.Locate(queue[0]))
			return unlessAbsent(err)
		}); err != nil {
			return nil, err
		}
		for _, e := range entries {
			switch name := path.Join(queue[0], e.Name()); {
			case !e.IsDir():
				names = append(names, name)
			case name != "lost+found": // at the root of a volume, and closed to ordinary users
				queue = append(queue, name)
			}
		}
	}
	return names, nil
}

// Sample implements Backend. It goes down before it goes across, and passes over what it cannot read.
func (d *Disk) Sample(ctx context.Context, enter func(string) bool) ([]string, error) {
	var names []string
	left := sampleSize
	var visit func(folder string)
	visit = func(folder string) {
		f, err := os.Open(d.Locate(folder))
		if err != nil {
			return
		}
		entries, _ := f.ReadDir(sampleSize)
		_ = f.Close()
		for _, e := range entries {
			if left--; left < 0 {
				return
			}
			if name := path.Join(folder, e.Name()); !e.IsDir() {
				names = append(names, name)
			} else if enter(e.Name()) {
				visit(name)
			}
		}
	}
	err := d.call(ctx, func() error { visit(""); return nil })
	return names, err
}

// Sync implements Backend.
func (d *Disk) Sync(ctx context.Context, folder string) error {
	return d.call(ctx, func() error { return d.syncOwn(folder) })
}

// Tidy implements Backend. Age is enough here: a paused Create that lost its temporary file fails.
func (d *Disk) Tidy(ctx context.Context) error {
	names, err := d.List(ctx, tempFolder)
	for _, name := range names {
		if info, statErr := os.Lstat(d.Locate(name)); statErr == nil && time.Since(info.ModTime()) > tempAge {
			err = errors.Join(err, d.Delete(ctx, name))
		}
	}
	return err
}

// write leaves a synced file, or tries to leave none: on a full disk a part would be in the way.
func (d *Disk) write(name string, content Content) error {
	var f *os.File
	err := d.inFolder(name, func() (err error) {
		f, err = os.Create(d.Locate(name))
		return err
	})
	if err != nil {
		return err
	}
	if _, err = content.WriteTo(f); err == nil {
		err = d.sync(f)
	}
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

// inFolder runs fn, and once more after making the folder of name if that may be what it lacked.
func (d *Disk) inFolder(name string, fn func() error) error {
	if err := fn(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := d.makeRoot(d.root); err != nil {
		return err
	}
	d.settled.Delete(path.Dir(name))
	if err := os.MkdirAll(d.Locate(path.Dir(name)), 0o777); err != nil {
		return err
	}
	return fn()
}

// makeRoot makes dir and its parents, durably.
func (d *Disk) makeRoot(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := d.makeRoot(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return d.syncFolder(parent)
}

// syncOwn syncs a folder that users never remove, and its parents only the first time.
func (d *Disk) syncOwn(folder string) error {
	if _, ok := d.settled.Load(folder); ok {
		return d.syncFolder(d.Locate(folder))
	}
	if _, err := os.Stat(d.Locate(folder)); err != nil {
		return unlessAbsent(err)
	}
	err := d.syncUp(folder)
	if err == nil {
		d.settled.Store(folder, true)
	}
	return err
}

// syncUp syncs a folder and its parents, which another process may have made a moment ago.
func (d *Disk) syncUp(folder string) error {
	for ; ; folder = path.Dir(folder) {
		if err := d.syncFolder(d.Locate(folder)); err != nil || folder == "." {
			return err
		}
	}
}

func (d *Disk) syncFolder(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return unlessAbsent(err)
	}
	err = d.sync(f)
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil // this file system has no such call for folders
	}
	return errors.Join(err, f.Close())
}

// call runs fn unless the context has ended, and adds the cure to the errors that have one.
func (d *Disk) call(ctx context.Context, fn func() error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	switch err := fn(); {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("the disk of %s is full (%w): free some space, leaving _weir as it is, and the run goes on where it was", d.root, err)
	case errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%s is on a read-only file system (%w): mount it for writing, or choose another folder", d.root, err)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("%s is read-only or closed to this user (%w): change its owner or its permissions, or choose another folder", d.root, err)
	case errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("a file is where the dataset %s needs a folder (%w): move it, or choose another folder", d.root, err)
	case errors.Is(err, syscall.EXDEV):
		return fmt.Errorf("%s spans several file systems (%w): keep _weir and the data on one", d.root, err)
	default:
		return err
	}
}

func notFound(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return ErrNotFound
	}
	return err
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

package storage

import (
	"os"
	"runtime"
	"syscall"
	"testing"
)

func TestDiskThatIsReallyFull(t *testing.T) {
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip(err)
	}
	d := NewDisk(t.TempDir())
	check(t, os.Symlink("/dev/full", d.Locate("file")))
	wantError(t, d.Put(t.Context(), "file", Bytes("rows")), "is full", "free some space")
	check(t, d.Put(t.Context(), "file", Bytes("rows")))
	wantFile(t, d, "file", []byte("rows"))
}

func TestDiskThatIsReallyReadOnly(t *testing.T) {
	d := NewDisk(t.TempDir())
	check(t, os.Chmod(d.root, 0o555))
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // for good: the thread ends with the goroutine
		if os.Geteuid() == 0 {
			_ = syscall.Setfsuid(65534) // root may write anywhere, so this thread becomes nobody
		}
		result <- d.Create(t.Context(), "log/1", []byte("entry"))
	}()
	wantError(t, <-result, "read-only", "permissions")
	check(t, os.Chmod(d.root, 0o755))
	check(t, d.Create(t.Context(), "log/1", []byte("entry")))
}

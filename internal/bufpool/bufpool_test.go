package bufpool

import (
	"bytes"
	"testing"
)

func TestClassesAreTightAndDistinct(t *testing.T) {
	sizes := map[int]int{}
	for n := 0; n <= maxSize; n += 1 + n/37 {
		index, size := class(n)
		if size < n || n > minSize && size > n+n/4 || index >= len(pools) {
			t.Fatalf("class(%d) = %d, %d", n, index, size)
		}
		if other, ok := sizes[index]; ok && other != size {
			t.Fatalf("class %d holds both %d and %d bytes", index, size, other)
		}
		sizes[index] = size
	}
	if index, _ := class(maxSize); index >= len(pools) {
		t.Fatalf("the largest class is %d", index)
	}
}

func TestGrowKeepsContentsAndPoisonsTheOldBuffer(t *testing.T) {
	Poison()
	old := append(Get(100)[:0], "weir"...)
	grown := Grow(old, 1000)
	if string(grown) != "weir" || cap(grown) < 1004 {
		t.Errorf("grown to %q with capacity %d", grown, cap(grown))
	}
	if old = old[:cap(old)]; !bytes.Equal(old, bytes.Repeat([]byte{0xDB}, len(old))) {
		t.Errorf("the old buffer holds %q", old)
	}
}

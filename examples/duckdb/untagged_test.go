//go:build !duckdb_arrow

package main

import (
	"runtime/debug"
	"slices"
	"testing"
)

// Without this, a plain "go test" would pass with none of the tests in main_test.go run.
func TestWithTheBuildTag(t *testing.T) {
	args := []string{"-count=1", "."}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if err := goWithTag("test", args...); err != nil {
		t.Fatal(err)
	}
}

// Package folder keeps checkpoints in a local folder, for one process at a time.
//
// A write is synced before it is acknowledged, and concurrent writes share one sync. The operating
// system drops the lock when the process dies, so a restart after a crash resumes at once. Other
// processes may read the folder meanwhile.
package folder

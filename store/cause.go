package store

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"syscall"
)

// ErrDamaged is wrapped by the errors of a store that cannot be read.
var ErrDamaged = errors.New("the store is damaged; move its folder away, and then either " +
	"run 'consilium restore' with a backup, or just 'consilium run', which fetches the federation's state from the others")

// errUnwritable matches the errors after which the store might still be read.
var errUnwritable = errors.New("the store cannot be written")

type unwritable struct{ error }

func (u unwritable) Unwrap() []error { return []error{u.error, errUnwritable} }

// causes are the system's refusals, which say nothing of the store's contents.
var causes = []struct {
	err        error
	advice     string
	unwritable bool
}{
	{fs.ErrPermission, "run this as the user who owns the home, and see that its files may be written", true},
	{syscall.EPERM, "run this as the user who owns the home, and see that its files may be written", true},
	{syscall.EROFS, "mount the home's disk for writing; under systemd, name the home in ReadWritePaths", true},
	{syscall.ENOSPC, "free some space, or some inodes, on the home's disk", true},
	{syscall.EDQUOT, "free some space, or have the quota raised", true},
	{syscall.EFBIG, "raise the limit on a file's size (ulimit -f)", true},
	{syscall.EMFILE, "raise the limit on open files (ulimit -n, or LimitNOFILE under systemd)", false},
	{syscall.ENOMEM, "free some memory, or raise the limit on it (ulimit -v)", false},
	{syscall.ENODEV, "put the home on a local disk, whose files can be mapped into memory", false},
	{syscall.ENOLCK, "put the home on a local disk, whose files can be locked", false},
	{syscall.EWOULDBLOCK, "stop the other process that has the store open", false},
	{syscall.EIO, "have the home's disk checked", false},
}

// explained is nil unless the system is the cause. It reads the text too, since Badger keeps no more of an error.
func explained(err error) error {
	for _, cause := range causes {
		if errors.Is(err, cause.err) || strings.Contains(err.Error(), cause.err.Error()) {
			if err = fmt.Errorf("%w; %s", err, cause.advice); cause.unwritable {
				return unwritable{err}
			}
			return err
		}
	}
	return nil
}

// Explain adds the next step to an error of the system about a home's files.
func Explain(err error) error {
	if known := explained(err); known != nil {
		return known
	}
	return err
}

func damagedUnlessExplained(err error) error {
	if known := explained(err); known != nil {
		return known
	}
	return fmt.Errorf("%w (%.200s)", ErrDamaged, err.Error())
}

// errorLog catches two failures that Badger only logs.
type errorLog struct {
	mu          sync.Mutex
	sync, table error
}

func (l *errorLog) Errorf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch text := strings.TrimSpace(fmt.Sprintf(format, args...)); {
	case strings.HasPrefix(text, "Error while curlf sync"):
		l.sync = fmt.Errorf("the disk did not take a write (%s); have it checked, and then start the node again", text)
	case strings.HasPrefix(text, "Ignoring table"):
		l.table = errors.New(text)
	}
}

func (*errorLog) Warningf(string, ...any) {}
func (*errorLog) Infof(string, ...any)    {}
func (*errorLog) Debugf(string, ...any)   {}

// failedSync stays set: the system may have dropped the pages, and would report the next sync as good.
func (l *errorLog) failedSync() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sync
}

func (l *errorLog) ignoredTable() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.table
}

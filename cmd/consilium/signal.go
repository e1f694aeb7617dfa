package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// untilSignalled ends when the process is told to stop, so that a command can remove its scratch copies of images.
func untilSignalled() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second Ctrl-C ends the process at once
	// A write to a closed pipe fails, where it would kill.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if signal.Ignored(syscall.SIGHUP) { // as under nohup
		return ctx
	}
	// A terminal that closes may send two, so this one stays caught.
	ctx, _ = signal.NotifyContext(ctx, syscall.SIGHUP)
	return ctx
}

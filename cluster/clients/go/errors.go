package barelog

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// ErrUnknownOutcome matches, with [errors.Is], the error of a write that took effect once, or will,
// or never does. A write that fails with any other error is not stored, and is safe to make again.
var ErrUnknownOutcome = errors.New("barelog: the write may have taken effect")

// A Kind says why a call failed. Test for one with [errors.Is]. Later releases may add kinds.
type Kind string

// The kinds of [Error].
const (
	ErrInvalid        Kind = "invalid"         // The roster, an option or an argument is not valid.
	ErrCanceled       Kind = "canceled"        // The context was canceled, or ended a wait.
	ErrClosed         Kind = "closed"          // The client, producer or consumer is closed.
	ErrUnreachable    Kind = "unreachable"     // No node could be reached before the deadline.
	ErrUnavailable    Kind = "unavailable"     // No node served the call before the deadline.
	ErrBusy           Kind = "busy"            // The cluster had too much to do, up to the deadline.
	ErrNoAnswer       Kind = "no_answer"       // A write was sent, and no word of its outcome came back.
	ErrSessionGone    Kind = "session_gone"    // An append's session ended before its outcome was learnt.
	ErrWrongOffset    Kind = "wrong_offset"    // The partition's next offset is not the expected one.
	ErrWrongPosition  Kind = "wrong_position"  // The consumer's position is not the expected one.
	ErrWrongPartition Kind = "wrong_partition" // The partition with that id was deleted.
	ErrOutOfRange     Kind = "out_of_range"    // A position or a trim lies past the partition's end.
	ErrTrimmed        Kind = "trimmed"         // The record was trimmed.
	ErrNoPartition    Kind = "no_partition"    // There is no partition of that name.
	ErrNoRecord       Kind = "no_record"       // No record has that offset yet.
	ErrNoPosition     Kind = "no_position"     // The consumer has no position.
	ErrConflict       Kind = "conflict"        // The cluster's state does not allow the change.
	ErrFull           Kind = "full"            // A node that has the partition is out of space.
	ErrTooLarge       Kind = "too_large"       // The record or the batch is over the server's limit.
	ErrDamaged        Kind = "damaged"         // No node in reach can read its copy of the record.
	ErrUnauthorized   Kind = "unauthorized"    // The token is missing or wrong.
	ErrTLS            Kind = "tls"             // TLS failed with every node.
	ErrProtocol       Kind = "protocol"        // The answer is not one that a barelog server gives.
	ErrOther          Kind = "other"           // The server refused for a reason that this release lacks.
)

// Error returns the kind in words.
func (k Kind) Error() string { return "barelog: " + strings.ReplaceAll(string(k), "_", " ") }

// Error is the type of every error that this package returns. With [errors.Is] it matches its Kind,
// [ErrUnknownOutcome] if a write's outcome is unknown, and [context.Canceled] or
// [context.DeadlineExceeded] if that ended the call.
type Error struct {
	// Kind says why the call failed.
	Kind Kind
	// NextOffset is the partition's next offset, with ErrWrongOffset and ErrOutOfRange.
	NextOffset uint64
	// FirstOffset is the first offset that is kept, with ErrTrimmed.
	FirstOffset uint64
	// Position is the stored position or NoPosition, with ErrWrongPosition.
	Position uint64
	// LostUntil is where to read on, with ErrDamaged. It is 0 unless every copy is lost.
	LostUntil uint64

	message string
	unknown bool
	cause   error
}

// Error returns the cause, and says if the outcome is unknown.
func (e *Error) Error() string {
	switch {
	case e.message == "":
		return e.Kind.Error()
	case e.unknown:
		return "barelog: " + e.message + " (the write may have taken effect)"
	}
	return "barelog: " + e.message
}

// Is reports whether target is e's Kind, or is [ErrUnknownOutcome] and the outcome is unknown.
func (e *Error) Is(target error) bool {
	return target == e.Kind || e.unknown && target == ErrUnknownOutcome
}

// Unwrap returns the error of the context, the network or TLS that lies behind e, if any.
func (e *Error) Unwrap() error { return e.cause }

func errorf(kind Kind, format string, args ...any) *Error {
	return &Error{Kind: kind, message: fmt.Sprintf(format, args...)}
}

// canceled leaves context.Cause out. That may be another call's error, as in an errgroup, whose
// outcome would then pass for this call's.
func canceled(ctx context.Context) *Error {
	return errorf(ErrCanceled, "%v", ctx.Err()).because(ctx.Err())
}

// because and unknownIf return copies, since several callers may hold one error.
func (e *Error) because(cause error) *Error {
	c := *e
	c.cause = cause
	return &c
}

func (e *Error) unknownIf(unknown bool) *Error {
	c := *e
	c.unknown = unknown
	return &c
}

// consequence is the error of a record that comes after the one that failed with e.
func (e *Error) consequence() *Error {
	return errorf(e.Kind, "an earlier record has failed: %s", e.message).because(e.cause)
}

// failure gives the concrete type of an error that this package has made.
func failure(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return errorf(ErrOther, "%v", err).because(err)
}

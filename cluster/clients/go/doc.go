// Package barelog is a client of barelog-server, a replicated durable log.
//
// A [Client] sends each request straight to the partition's primary, keeps trying through a
// failover, and stores each append at most once, however often it has to send it. Make one for a
// cluster and share it between goroutines.
//
// # Outcomes
//
// A write that returns no error is durable on a quorum. After an error it is not stored and never
// will be, unless the error matches [ErrUnknownOutcome]. That holds for canceled writes too. Why a
// call failed is a matter apart, which the error's [Kind] tells.
//
// # Deadlines
//
// A call keeps trying until its context's deadline, or for [Config.Timeout] if the context has
// none. It begins no retry in the last 250 ms, so it may return that much earlier.
package barelog

// Version is the release of this package. It needs servers of release 0.2 or later.
const Version = "0.2.0"

package load

import "context"

type waitTraceKey struct{}

// TraceWaits returns a context with which a call runs waiting each time that it begins to wait
// for a load. Tests use it to force the order in which callers join a flight.
func TraceWaits(ctx context.Context, waiting func()) context.Context {
	return context.WithValue(ctx, waitTraceKey{}, waiting)
}

// traceWait calls the function that was given to [TraceWaits], if there is one.
func traceWait(ctx context.Context) {
	if waiting, ok := ctx.Value(waitTraceKey{}).(func()); ok {
		waiting()
	}
}

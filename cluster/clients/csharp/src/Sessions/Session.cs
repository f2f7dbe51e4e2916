using System.Text.Json;
using Barelog.Client.Routing;
using Barelog.Client.Transport;
using Barelog.Client.Wire;

namespace Barelog.Client.Sessions;

/// <summary>A session, under which a server stores each numbered append at most once.</summary>
internal sealed class Session(Target target, string id, int window)
{
    public string Id => id;

    /// <summary>How many appends it may have in flight.</summary>
    public int Window => window;

    public long LastNumber { get; set; }

    public static Deadline EndingDeadline(TimeSpan deadline) => new(Clock.Min(deadline, TimeSpan.FromSeconds(2)));

    /// <summary>Whether this failure of an append means that its session is no more.</summary>
    public static bool IsLostWith(BarelogException error) => error.Kind is BarelogErrorKind.SessionGone or BarelogErrorKind.NoPartition;

    /// <summary>Opens a session. While the partition has too many, one that <paramref name="takeIdle"/> gives will do.</summary>
    public static async Task<Session> OpenAsync(
        Target target, bool isOrdered, Func<Session?>? takeIdle, Deadline deadline, CancellationToken cancellationToken)
    {
        var call = target.Call(HttpMethod.Post, "/sessions", Replay.OpensSession).WithQuery("ordered", isOrdered ? "true" : null);
        var backoff = new Backoff(deadline);
        while (true)
        {
            try
            {
                return await target.AskAsync(call, json => Read(target, json), deadline, cancellationToken).ConfigureAwait(false);
            }
            catch (BarelogException error) when (error.Kind is BarelogErrorKind.Busy or BarelogErrorKind.NoPartition)
            {
                // An open finds no partition when a deletion overtakes it.
                if (!await backoff.PauseAsync(cancellationToken).ConfigureAwait(false))
                {
                    throw;
                }
            }

            if (takeIdle?.Invoke() is { } idle)
            {
                return idle;
            }
        }
    }

    public async Task EndAsync(Deadline deadline)
    {
        try
        {
            var call = target.Call(HttpMethod.Delete, $"/sessions/{Names.Escape(id)}", Replay.Harmless);
            await target.SendAsync(call, deadline, CancellationToken.None).ConfigureAwait(false);
        }
        catch (BarelogException)
        {
            // A session that is not ended does no harm: the server displaces it.
        }
    }

    private static Session Read(Target target, JsonElement json)
    {
        var id = json.Field("session").Text();
        return id.Length > 0 && !id.AsSpan().ContainsAnyExceptInRange('!', '~')
            ? new(target, id, Math.Max(1, json.Optional("window")?.GetInt32() ?? 1))
            : throw new JsonException("The session's id does not fit a header.");
    }
}

using System.Globalization;
using System.Text;
using System.Text.Json;
using System.Text.Json.Nodes;
using Barelog.Client.Wire;

namespace Barelog.Client.Transport;

/// <summary>What sending a request again may do, when nobody knows what became of it.</summary>
internal enum Replay
{
    /// <summary>No harm: it is a read, or the end of a session.</summary>
    Harmless,

    /// <summary>No harm either, but a busy cluster ends the call, since an idle session may turn up meanwhile.</summary>
    OpensSession,

    /// <summary>It takes effect at most once, because of its session or its condition.</summary>
    Guarded,

    /// <summary>It might undo a later write.</summary>
    Never,
}

/// <summary>A request, before it is known which node gets it.</summary>
internal sealed record Call(HttpMethod Method, string Path, Replay Replay)
{
    public string Accept { get; init; } = "*/*";

    public (string MediaType, ReadOnlyMemory<byte> Bytes)? Body { get; private init; }

    public (string Id, long Number)? Session { get; init; }

    /// <summary>When a long poll is over. A retry waits only for what is left.</summary>
    public TimeSpan? PollsUntil { get; init; }

    public TimeSpan Wait => PollsUntil is { } until ? Clock.Until(until) : TimeSpan.Zero;

    public bool IsWrite => Replay is Replay.Guarded or Replay.Never;

    public string PathNow => PollsUntil is null ? Path : WithQuery("wait_ms", (long)Math.Ceiling(Wait.TotalMilliseconds)).Path;

    public static Call Read(string path) => new(HttpMethod.Get, path, Replay.Harmless);

    public static Call Change(HttpMethod method, string path) => new(method, path, Replay.Never);

    public Call WithQuery(string name, string? value) => value is null
        ? this
        : this with { Path = $"{Path}{(Path.Contains('?', StringComparison.Ordinal) ? '&' : '?')}{name}={Names.Escape(value)}" };

    public Call WithQuery(string name, long? value) => WithQuery(name, value?.ToString(CultureInfo.InvariantCulture));

    public Call WithBody(string mediaType, ReadOnlyMemory<byte> bytes) => this with { Body = (mediaType, bytes) };

    public Call WithJson(JsonObject json) => WithBody("application/json", Encoding.UTF8.GetBytes(json.ToJsonString()));

    /// <summary>Reads the JSON of a success. If that fails, a write has most likely happened.</summary>
    public T ReadAnswer<T>(ReadOnlyMemory<byte> body, Func<JsonElement, T> read)
    {
        try
        {
            return Json.Read(body, read);
        }
        catch (Exception error) when (Json.IsMalformed(error))
        {
            var message = $"The answer is not that of barelog-server 0.2 or later. Check the roster's addresses. {error.Message}";
            throw new BarelogException(BarelogErrorKind.Protocol, message, error).WithOutcome(IsWrite);
        }
    }
}

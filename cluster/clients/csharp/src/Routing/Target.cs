using System.Globalization;
using System.Text.Json;
using Barelog.Client.Transport;
using Barelog.Client.Wire;

namespace Barelog.Client.Routing;

/// <summary>A partition as the target of calls: its path, the id that it must have, and the way to its primary.</summary>
internal sealed class Target
{
    private const long MaxFetchBytes = 8 << 20;

    private static readonly TimeSpan s_maxWait = TimeSpan.FromSeconds(30);

    private readonly string _path;
    private readonly RouteCache _primary;

    public Target(Router router, string name)
        : this(router, $"/v1/partitions/{Names.Segment(name)}", id: null, new RouteCache())
    {
    }

    private Target(Router router, string path, string? id, RouteCache primary) =>
        (Router, _path, Id, _primary) = (router, path, id, primary);

    public Router Router { get; }

    public string? Id { get; }

    public Target WithId(string id) => new(Router, _path, id, _primary);

    public Call Call(HttpMethod method, string path, Replay replay) => new Call(method, _path + path, replay).WithQuery("partition_id", Id);

    public Call AppendRecord(ReadOnlyMemory<byte> record) =>
        Call(HttpMethod.Post, "/records", Replay.Guarded).WithBody("application/octet-stream", record);

    public Call AppendBatch(ReadOnlyMemory<byte> batch) =>
        Call(HttpMethod.Post, "/batches", Replay.Guarded).WithBody(RecordCodec.MediaType, batch);

    public Call SetPosition(string path, long offset)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(offset);
        return Call(HttpMethod.Put, path, Replay.Never).WithJson(new() { ["offset"] = offset });
    }

    public Call CompareAndSetPosition(string path, long? expected, long offset)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(expected ?? 0, nameof(expected));
        return SetPosition(path, offset).WithQuery("expected_position", expected?.ToString(CultureInfo.InvariantCulture) ?? "none");
    }

    public Task<ReadOnlyMemory<byte>> SendAsync(Call call, Deadline deadline, CancellationToken cancellationToken) =>
        Router.SendAsync(_primary, call, deadline, cancellationToken);

    public Task<Reply> SendOnceAsync(Call call, Deadline deadline, CancellationToken cancellationToken) =>
        Router.SendOnceAsync(_primary, call, deadline, cancellationToken);

    public Task<T> AskAsync<T>(Call call, Func<JsonElement, T> read, Deadline deadline, CancellationToken cancellationToken) =>
        Router.AskAsync(_primary, call, read, deadline, cancellationToken);

    public async Task<FetchResult> FetchAsync(FetchOptions options, TimeSpan deadline, CancellationToken cancellationToken)
    {
        if (options is { From: not null, Since: not null })
        {
            throw new ArgumentException("Give From or Since, and not both.", nameof(options));
        }

        if (options.From < 0 || options.Count < 0 || options.MaxBytes < 0 || options.Wait < TimeSpan.Zero)
        {
            throw new ArgumentException("From, Count, MaxBytes and Wait cannot be negative.", nameof(options));
        }

        var wait = Clock.Min(options.Wait, s_maxWait);
        var call = Call(HttpMethod.Get, "/records", Replay.Harmless)
            .WithQuery("from", options.From)
            .WithQuery("since", options.Since is { } since ? RecordCodec.MicrosecondsFrom(since) : null)
            .WithQuery("count", options.Count)
            .WithQuery("max_bytes", options.MaxBytes > MaxFetchBytes ? MaxFetchBytes : options.MaxBytes);
        call = call with { Accept = RecordCodec.MediaType, PollsUntil = wait > TimeSpan.Zero ? Clock.Now + wait : null };
        return RecordCodec.DecodeRange(await SendAsync(call, new Deadline(deadline + wait), cancellationToken).ConfigureAwait(false));
    }
}

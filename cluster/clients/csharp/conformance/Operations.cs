using System.Diagnostics.CodeAnalysis;
using System.Security.Cryptography.X509Certificates;
using Barelog.Client;
using static Barelog.Adapter.Outcomes;

namespace Barelog.Adapter;

/// <summary>Turns each call of the suite into one of the client.</summary>
[SuppressMessage("Design", "CA1001", Justification = "It lives as long as the process.")]
internal sealed class Operations
{
    private readonly SemaphoreSlim _producerTurn = new(1);
    private readonly SemaphoreSlim _consumerTurn = new(1);
    private BarelogClient? _client;
    private Production? _production;
    private Consumer? _consumer;

    private BarelogClient Client => _client ?? throw new KeyNotFoundException("No client is open.");

    private Production Production => _production ?? throw new KeyNotFoundException("No producer is open.");

    private Consumer Consumer => _consumer ?? throw new KeyNotFoundException("No consumer is open.");

    public async Task<object?> PerformAsync(Arguments call, CancellationToken token) => call.Operation switch
    {
        "open" => Open(call),
        "close" => await Nothing(Client.DisposeAsync().AsTask()),
        "ping" or "status" or "overview" or "members" or "list" or "add_member" or "remove_member" or "set_draining"
            or "set_replicas" or "adopt_version" => await OnClusterAsync(ClusterOf(call), call, token),
        "producer" or "produce" or "outcomes" or "flush" or "close_producer" =>
            await InTurnAsync(_producerTurn, () => OnProducerAsync(call, token), token),
        "consumer" or "consume" or "consumer_position" or "commit" or "close_consumer" =>
            await InTurnAsync(_consumerTurn, () => OnConsumerAsync(call, token), token),
        _ => await OnPartitionAsync(PartitionOf(call), call, token),
    };

    private static async Task<object?> InTurnAsync(SemaphoreSlim turn, Func<Task<object?>> perform, CancellationToken token)
    {
        // The yield keeps a long call off the thread that reads the input.
        await turn.WaitAsync(token).ConfigureAwait(ConfigureAwaitOptions.ForceYielding);
        try
        {
            return await perform();
        }
        finally
        {
            turn.Release();
        }
    }

    private static async Task<object?> OnClusterAsync(Cluster cluster, Arguments call, CancellationToken token) => call.Operation switch
    {
        "ping" => await Nothing(cluster.PingAsync(token)),
        "status" => await cluster.GetStatusAsync(token),
        "overview" => await cluster.GetOverviewAsync(token),
        "members" => await cluster.GetMembersAsync(token),
        "list" => await cluster.ListPartitionsAsync(call.OptionalText("after"), token),
        "add_member" => await cluster.AddMemberAsync((ulong)call.Number("node"), call.Text("address"), token),
        "remove_member" => await cluster.RemoveMemberAsync((ulong)call.Number("node"), call.Flag("force"), token),
        "set_draining" => await Nothing(cluster.SetDrainingAsync((ulong)call.Number("node"), call.Flag("drains"), token)),
        "set_replicas" => await Nothing(cluster.SetReplicasAsync((int)call.Number("replicas"), token)),
        _ => await Nothing(cluster.AdoptVersionAsync((int)call.Number("version"), token)),
    };

    private static async Task<object?> OnPartitionAsync(Partition partition, Arguments call, CancellationToken token) => call.Operation switch
    {
        "append" => await partition.AppendAsync(call.Bytes("record"), token),
        "append_many" => await partition.AppendBatchAsync(
            call.Items("records").Select(record => new ReadOnlyMemory<byte>(record.GetBytesFromBase64())),
            call.OptionalNumber("expected_offset"),
            token),
        "import" => await Nothing(partition.ImportAsync(call.Number("offset"), call.Items("records").Select(item => Timed(new(item))), token)),
        "get" => await partition.GetRecordAsync(call.Number("offset"), token),
        "fetch" => Show(await partition.FetchAsync(FetchOf(call), token)),
        "info" => await partition.GetInfoAsync(token),
        "details" => Show(await partition.GetDetailsAsync(token)),
        "create" => await partition.CreateAsync(token),
        "trim" => await partition.TrimAsync(call.Number("before"), token),
        "delete" => await Nothing(partition.DeleteAsync(token)),
        "set_policy" => await Nothing(partition.SetPolicyAsync(PolicyOf(call), token)),
        "position" => await partition.GetPositionAsync(call.Text("consumer"), token),
        "positions" => await partition.GetPositionsAsync(token),
        "set_position" => await Nothing(call.OptionalText("expected") is { } expected
            ? partition.CompareAndSetPositionAsync(call.Text("consumer"), expected == "none" ? null : call.Number("expected"), call.Number("offset"), token)
            : partition.SetPositionAsync(call.Text("consumer"), call.Number("offset"), token)),
        "remove_position" => await Nothing(partition.RemovePositionAsync(call.Text("consumer"), token)),
        _ => throw new KeyNotFoundException($"There is no call {call.Operation}."),
    };

    private static TimedRecord Timed(Arguments record) => new(record.Time("time") ?? default, record.Bytes("data"));

    private static FetchOptions FetchOf(Arguments call) => new()
    {
        From = call.OptionalNumber("from"),
        Since = call.Time("since"),
        Count = call.OptionalNumber("count"),
        MaxBytes = call.OptionalNumber("max_bytes"),
        Wait = call.Milliseconds("wait_ms") ?? default,
    };

    private static PartitionPolicy PolicyOf(Arguments call) => new()
    {
        MaxAge = call.Milliseconds("max_age_ms"),
        MaxBytes = call.OptionalNumber("max_bytes"),
        Compression = Enum.Parse<Compression>(call.OptionalText("compression") ?? "none", ignoreCase: true),
    };

    private static StartAt StartOf(Arguments call) =>
        call.OptionalNumber("from") is { } offset ? StartAt.Offset(offset)
        : call.Time("since") is { } time ? StartAt.Time(time)
        : call.Flag("end") ? StartAt.End
        : StartAt.First;

    private object? Open(Arguments call)
    {
        var options = new BarelogClientOptions { Token = call.OptionalText("token") };
        options.Deadline = call.Milliseconds("deadline_ms") ?? options.Deadline;
        options.AttemptTimeout = call.Milliseconds("attempt_timeout_ms") ?? options.AttemptTimeout;
        options.ConnectTimeout = call.Milliseconds("connect_timeout_ms") ?? options.ConnectTimeout;
        if (call.OptionalText("ca") is { } pem)
        {
            options.TrustedRoots = new X509Certificate2Collection();
            options.TrustedRoots.ImportFromPem(pem);
        }

        _client = new BarelogClient(call.Text("roster"), options);
        return null;
    }

    private Cluster ClusterOf(Arguments call) =>
        call.Milliseconds("deadline_ms") is { } deadline ? Client.Cluster.WithDeadline(deadline) : Client.Cluster;

    private Partition PartitionOf(Arguments call)
    {
        var partition = Client.GetPartition(call.Text("partition"));
        partition = call.OptionalText("partition_id") is { } id ? partition.WithId(id) : partition;
        return call.Milliseconds("deadline_ms") is { } deadline ? partition.WithDeadline(deadline) : partition;
    }

    private async Task<object?> OnProducerAsync(Arguments call, CancellationToken token)
    {
        switch (call.Operation)
        {
            case "producer":
                var options = call.OptionalNumber("buffer_bytes") is { } bytes ? new ProducerOptions { BufferBytes = bytes } : null;
                _production = new Production(PartitionOf(call).CreateProducer(options));
                return null;
            case "produce":
                await Production.ProduceAsync(call.Number("count"), (int)call.Number("size"), token);
                return call.Number("count");
            case "outcomes":
                return await Production.GetRunsAsync(token);
            case "flush":
                return await Nothing(Production.Producer.FlushAsync(token));
            default:
                await Production.Producer.DisposeAsync();
                return await Nothing(Production.Producer.FlushAsync(token));
        }
    }

    private async Task<object?> OnConsumerAsync(Arguments call, CancellationToken token)
    {
        switch (call.Operation)
        {
            case "consumer":
                var replaced = _consumer;
                _consumer = await PartitionOf(call).CreateConsumerAsync(new() { Name = call.OptionalText("name"), Start = StartOf(call) }, token);
                return await Nothing(replaced?.DisposeAsync().AsTask() ?? Task.CompletedTask);
            case "consume":
                var records = new object[call.Number("count")];
                for (var index = 0; index < records.Length; index++)
                {
                    records[index] = Show(await Consumer.ReadAsync(token));
                }

                return records;
            case "consumer_position":
                return Consumer.Position;
            case "commit":
                return await Nothing(Consumer.CommitAsync(token));
            default:
                return await Nothing(Consumer.DisposeAsync().AsTask());
        }
    }
}

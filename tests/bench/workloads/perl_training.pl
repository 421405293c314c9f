# Training for Perl: system administration. Access logs, configuration files, templates, a job scheduler, reports.
# miniperl has no modules, so this uses the core language only.
my $state = 1;

sub get_random {
    my ($limit) = @_;
    $state = ($state * 1103515245 + 12345) % 2147483648;
    return ($state >> 12) % $limit;
}

sub choose_item { return $_[get_random(scalar @_)] }

my @words = map { join '', map { choose_item(qw(ba ce di fo gu han ker lim nos pur)) } 0 .. get_random(3) } 1 .. 300;

sub generate_log {
    my $log = '';
    for my $second (1 .. 900) {
        $log .= sprintf qq{10.0.%d.%d - %s [%02d:%02d:%02d] "%s /%s/%s.%s?id=%d HTTP/1.1" %d %d\n},
            get_random(4), get_random(30), $words[get_random(20)], $second / 3600, $second / 60 % 60, $second % 60,
            choose_item(qw(GET GET GET POST HEAD)), $words[get_random(12)], $words[get_random(300)],
            choose_item(qw(html png css js)), get_random(5000), choose_item(200, 200, 200, 304, 404), get_random(90000);
    }
    return $log;
}

sub analyze_log {
    my ($log) = @_;
    my (%bytes, %requests, @errors);
    open my $input, '<', $0 or die "cannot open $0: $!";
    while (my $line = <$input>) {
        chomp $line;
        $requests{source}{$1}++ if $line =~ /^\s*(my|sub|for|return)\b/;
    }
    close $input;
    for my $line (split /\n/, $log) {
        my ($host, $user, $method, $url, $status, $size) =
            $line =~ /^([\d.]+) \S+ (\w+) \[[^\]]+\] "(\w+) (\S+) [^"]*" (\d{3}) (\d+)$/ or next;
        (my $path = $url) =~ s/\?.*//;
        next if $path =~ /\.(?:png|css)$/i;
        $bytes{$host} += $size;
        $requests{lc $method}{ substr $path, 1, index($path, '/', 1) - 1 }++;
        push @errors, { user => ucfirst $user, path => $path, size => $size } if $status >= 400;
    }
    my @hosts = sort { $bytes{$b} <=> $bytes{$a} || $a cmp $b } keys %bytes;
    my $report = join "\n", map { sprintf '%-15s %8.1f kB', $_, $bytes{$_} / 1024 } @hosts[0 .. 19];
    for my $method (sort keys %requests) {
        $report .= "$method $_=$requests{$method}{$_};" for sort keys %{ $requests{$method} };
    }
    return $report, \@errors;
}

sub parse_configuration {
    my $text = join '', map {
        "[ $words[$_] ]\n# section $_\n" . join '', map { "  $words[get_random(60)] = $words[$_], $_  \n" } 1 .. 10
    } 1 .. 40;
    my (%sections, $section);
    for (split /^/, $text) {
        s/^\s+//;
        s/\s+$//;
        next if /^#/ or not length;
        if (/^\[\s*(.+?)\s*\]$/) { $section = $sections{$1} ||= {}; next }
        my ($key, $value) = split /\s*=\s*/, $_, 2;
        $key =~ tr/a-z/A-Z/;
        $section->{$key} = exists $section->{$key} ? [ @{ $section->{$key} }, $value ] : [ split /, /, $value ];
    }
    return \%sections;
}

sub dump_value {
    my ($value) = @_;
    return '{' . join(',', map { "$_:" . dump_value($value->{$_}) } sort keys %$value) . '}' if ref $value eq 'HASH';
    return '[' . join(',', map { dump_value($_) } @$value) . ']' if ref $value eq 'ARRAY';
    return $value =~ /^\d+\z/ ? $value : "'$value'";
}

sub render_messages {
    my ($errors) = @_;
    my $output = '';
    for my $error (@$errors) {
        my $message = 'Dear {user}, the page <{path}> of {size} bytes is missing. ' x 3;
        $message =~ s/\{(\w+)\}/$error->{$1}/g;
        $message =~ s/([<>])/'&#' . ord($1) . ';'/ge;
        $output .= pack 'n/a* N', $message, $error->{size};
    }
    return $output;
}

package Job;

sub new {
    my ($class, %fields) = @_;
    return bless { attempts => 0, %fields }, $class;
}
sub get_priority { $_[0]{priority} }
sub run { my $self = shift; $self->{attempts}++; return $self->{action}->($self->{priority}) }

package RetriedJob;
our @ISA = ('Job');

sub run {
    my $self = shift;
    local $@;
    return eval { $self->SUPER::run(@_) } // -1;
}

package main;

sub schedule_jobs {
    my (@queue, $total);
    for my $index (1 .. 700) {
        my $class = $index % 3 ? 'Job' : 'RetriedJob';
        my $job = $class->new(priority => get_random(1000), name => "job$index",
                              action => sub { die "timeout\n" unless $index % 15; int(sqrt($_[0]) * $index) });
        my ($low, $high) = (0, scalar @queue);
        while ($low < $high) {
            my $middle = ($low + $high) >> 1;
            if ($queue[$middle]->get_priority < $job->get_priority) { $low = $middle + 1 } else { $high = $middle }
        }
        splice @queue, $low, 0, $job;
        $total += pop(@queue)->run if $index % 4 == 0;
    }
    $total += $_->run for reverse grep { !$_->{attempts} } @queue;
    return $total;
}

sub compile_filters {
    my $match_count = 0;
    for my $index (1 .. 25) {
        my $filter = eval "sub { my (\$word) = \@_; length(\$word) > $index % 7 && \$word =~ /^$words[$index]|r\$/ }";
        $match_count += grep { $filter->($_) } @words[0 .. 59];
    }
    return $match_count;
}

my $checksum = 0;
for (1 .. $ARGV[0]) {
    my ($report, $errors) = analyze_log(generate_log());
    my $output = join '|', $report, dump_value(parse_configuration()), render_messages($errors), schedule_jobs(),
        compile_filters();
    $checksum = ($checksum * 31 + unpack '%32N*', $output) % 1000000007;
}
print "$checksum\n";
